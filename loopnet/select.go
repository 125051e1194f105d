package loopnet

import "github.com/tickloop/tickloop/loop"

// Ready reports whether Read would return at once. It makes a Conn a source for
// Select. A nil Conn is never ready.
func (c *Conn) Ready() bool {
	if c == nil {
		return false
	}
	return c.phase != open || c.queues().read.expired() || c.readAhead() || c.phase != open
}

// Subscribe implements loop.Awaitable.
func (c *Conn) Subscribe(w loop.Waker) {
	if c != nil {
		c.queues().read.subscribe(w)
		c.awaitInput()
	}
}

// Unsubscribe implements loop.Awaitable.
func (c *Conn) Unsubscribe(w loop.Waker) {
	if c == nil {
		return
	}
	waits := c.queues()
	waits.read.unsubscribe(w)
	if c.phase == open && waits.read.expired() { // as for a Read that was waiting, input wins
		c.expectInput()
		waits.inputBeatDeadline = c.readAhead()
	}
	c.passInputOn() // the task may choose another source
}

// readAhead reports whether there is input for Read, after buffering any that has arrived.
func (c *Conn) readAhead() bool {
	if c.held() || c.consumer() == callback {
		return false
	}
	if c.hasInput() || c.socketInput == drained && c.claim == awaited {
		return c.hasInput()
	}
	// No event will announce what this takes from the socket.
	c.fill()
	c.passInputOn()
	if c.readState != receiving && c.consumer() == nobody && c.awaitsEnd() {
		c.deliverSoon()
	}
	return c.hasInput()
}
