package loopnet

import (
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// An ending holds what a Conn needs only once it has met an error or been closed.
type ending struct {
	readErr, writeErr error
	cause             error // for OnClose
	closedByUser      bool  // Close or Abort has been called
	notified          bool

	deadline time.Time   // for flushing and lingering
	timer    *loop.Timer // for that deadline, or for the next check of a lingering connection
	lingerProgress
}

// end returns c.ending, and makes it at the first call.
func (c *Conn) end() *ending {
	if c.ending == nil {
		c.ending = new(ending)
	}
	return c.ending
}

// Close never waits. Calls that are waiting fail with net.ErrClosed, and what
// Send accepted is flushed in the background, for the time of WithLinger at most.
// The socket stays until the peer has it all, so that unread input cannot cause
// a reset that loses the tail.
func (c *Conn) Close() error {
	if c.end().closedByUser {
		return c.opError("close", net.ErrClosed)
	}
	c.ending.closedByUser = true
	c.beginClose(nil)
	return nil
}

// Abort closes the connection with a reset, and drops what is unsent. OnClose
// gets an error that matches ECONNABORTED.
func (c *Conn) Abort() {
	c.end().closedByUser = true
	if c.phase <= flushing {
		c.abort(c.opError("close", syscall.ECONNABORTED))
	}
}

// OnClose has fn called exactly once, when the connection has closed and its
// flush has ended, even if that was before this call. The error is nil for an
// orderly end, which includes the closing of the loop.
func (c *Conn) OnClose(fn func(err error)) {
	c.onClose = fn
	if c.phase > flushing {
		c.notifyClosed()
	} else {
		c.watchForEnd()
	}
}

// closedError returns the error for a call on a closed connection.
func (c *Conn) closedError() error {
	if e := c.end(); e.cause != nil && !e.closedByUser {
		return brokenError{e.cause}
	}
	return net.ErrClosed
}

// beginClose ends the connection for the user, and starts to flush it. The cause is for OnClose.
func (c *Conn) beginClose(cause error) {
	if c.phase != open {
		return
	}
	if cause == nil && c.readState != receiving { // if a Read has failed, this is not an orderly end
		cause = c.opError("read", c.end().readErr)
	}
	c.leaveOpen(flushing, cause)
	c.ending.deadline = c.loop().Now().Add(c.cfg.linger)
	c.endOutput()
	if c.flush(); c.phase == flushing {
		c.ending.timer = c.loop().CallAt(c.ending.deadline, c.expire)
	}
}

// abort ends the connection now, with a reset.
func (c *Conn) abort(cause error) {
	if c.phase <= flushing {
		c.leaveOpen(lingering, cause) // only until the release below
		c.finish()
	}
	c.release(c.stream.Abort)
}

// expire releases a closed connection whose time for flushing and lingering is up.
func (c *Conn) expire() {
	if c.phase == flushing {
		c.abort(c.opError("close", errUnflushed))
	}
	c.release(c.stream.Close)
}

// leaveOpen records the first cause, and ends the calls that are waiting.
func (c *Conn) leaveOpen(next phase, cause error) {
	c.phase = next
	if e := c.end(); e.cause == nil {
		e.cause = cause
	}
	c.buffers().release(&c.in)
	c.idle.stop()
	c.waits.wakeReaders()
	c.waits.wakeWriters()
}

// finish drops what is unsent, and tells OnClose and the listener that the connection has ended.
func (c *Conn) finish() {
	c.dropOutput()
	c.onData, c.onEOF, c.onDrain = nil, nil, nil
	c.ending.stopTimer()
	c.notifyClosed()
	if ln := c.cfg.listener; ln != nil {
		ln.connEnded()
	}
}

func (c *Conn) notifyClosed() {
	e := c.ending
	if e.notified || c.onClose == nil {
		return
	}
	fn := c.onClose
	e.notified, c.onClose = true, nil
	c.loop().CallSoon(func() { c.call(func() { fn(e.cause) }) })
}

// release closes the socket, unless that has been done.
func (c *Conn) release(closeSocket func() error) {
	if c.phase != released {
		c.phase = released
		c.ending.stopTimer()
		c.cfg.network.open.removeConn(c)
		_ = closeSocket() // the descriptor is gone in any case
	}
}

func (e *ending) stopTimer() {
	if e.timer != nil {
		e.timer.Cancel()
		e.timer = nil
	}
}
