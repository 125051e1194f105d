package loopnet

import (
	"os"
)

// watchReadDeadline must follow a change of the read deadline, or of who takes the input.
// OnData has no call that could fail, so for it a timer keeps the deadline.
func (c *Conn) watchReadDeadline() {
	w := c.waits
	if w == nil {
		return
	}
	switch applies := w.read.hasDeadline && c.readDeadlineCloses(); {
	case applies && w.readTimer == nil:
		w.readTimer = c.loop().CallAt(w.readDeadline, c.onReadDeadline)
	case applies:
		w.readTimer.Reset(w.readDeadline.Sub(c.loop().Now()))
	case w.readTimer != nil:
		w.readTimer.Cancel()
		w.readTimer = nil
	}
}

func (c *Conn) readDeadlineCloses() bool {
	return c.onData != nil && c.phase == open && c.readState == receiving && !c.startingTLS()
}

func (c *Conn) onReadDeadline() {
	if c.delivery == deliveryDue { // that input came in time, and OnData may move the deadline for it
		c.deliver()
	}
	if c.readDeadlineCloses() && c.waits.read.expired() {
		c.beginClose(c.opError("read", os.ErrDeadlineExceeded))
	}
}
