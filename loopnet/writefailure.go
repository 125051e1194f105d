package loopnet

// maxFinalReads bounds the reads in one turn of a connection that can no longer write.
const maxFinalReads = 16

// failOutput records that a write has failed, and drops what is unsent. The next flush acts on it.
func (c *Conn) failOutput(err error) {
	c.writeState, c.end().writeErr = writeFailed, err
	c.dropOutput()
	c.interruptWrites()
	c.flushSoon()
}

// afterFailedOutput ends the connection, unless somebody has yet to get the peer's last bytes.
func (c *Conn) afterFailedOutput() {
	if c.phase != open || !c.finishInput() {
		c.abort(c.opError("write", c.ending.writeErr))
	}
}

// finishInput hands out the input of a connection that can no longer write. It
// reports whether the connection must stay open for more of that.
func (c *Conn) finishInput() (stayOpen bool) {
	if c.startingTLS() {
		return true // the handshake may find an alert that says why, and closes the connection
	}
	if c.takesData() && c.delivery == deliveryDue {
		c.deliver()
	}
	c.expectInput()
	for reads := 0; c.takesData() && c.readState == receiving; reads++ {
		if reads == maxFinalReads {
			c.flushSoon()
			return true
		}
		if !c.readAndDeliver() {
			break
		}
	}
	switch consumer := c.consumer(); {
	case c.phase != open:
		return false
	case consumer == tasks && c.onClose == nil:
		return true // the tasks find the error in their next Write, and close the connection
	case !c.paused && consumer != tasks && !c.mayGetReader():
		return false
	}
	for !c.hasInput() && c.phase == open && c.fill() {
	}
	c.wakeForInput()
	return c.in != nil
}

// mayGetReader reports whether c is probably in the hands of a task that has only used Send so far.
func (c *Conn) mayGetReader() bool {
	ln := c.origin.listener
	return c.consumer() == nobody && !c.awaitsEnd() && (ln == nil || ln.onAccept == nil)
}
