package loopnet

// SetOpaque is exported for sock.Opaque.
func (c *config) SetOpaque() { c.socket.Opaque = true }
