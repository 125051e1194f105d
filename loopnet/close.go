package loopnet

import (
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

const (
	// A lingering connection is looked at after firstRecheck, and then at doubling intervals.
	firstRecheck = 50 * time.Millisecond
	// maxDiscardReads is how many reads a closed connection gets at a time.
	maxDiscardReads = 4
)

// An ending is the state of a Conn that has met an error or been closed.
type ending struct {
	readErr, writeErr error
	cause             error // for OnClose
	closedByUser      bool
	notified          bool

	deadline time.Time // for flushing and lingering
	timer    *loop.Timer
	recheck  time.Duration
	heard    bool // the peer has sent something since the close
	talking  bool // and since the last look
}

func (c *Conn) end() *ending {
	if c.ending == nil {
		c.ending = new(ending)
	}
	return c.ending
}

// Close never waits. Calls that are waiting fail with net.ErrClosed, and what
// Send accepted is flushed in the background, for the time of WithLinger at most.
// Input is discarded meanwhile, so that it cannot cause a reset that loses the tail.
func (c *Conn) Close() error {
	if c.end().closedByUser {
		return c.opError("close", net.ErrClosed)
	}
	c.ending.closedByUser = true
	c.shut(nil)
	return nil
}

// Abort closes the connection with a reset, and drops what is unsent. OnClose
// gets an error that matches ECONNABORTED.
func (c *Conn) Abort() {
	c.end().closedByUser = true
	if c.phase <= flushing {
		c.cut(c.opError("close", syscall.ECONNABORTED))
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
		c.awaitEnd()
	}
}

// closedError is the answer to a call after the end.
func (c *Conn) closedError() error {
	if e := c.end(); e.cause != nil && !e.closedByUser {
		return brokenError{e.cause}
	}
	return net.ErrClosed
}

// shut begins an orderly close.
func (c *Conn) shut(cause error) {
	if c.phase != open {
		return
	}
	c.leaveOpen(flushing, cause)
	c.ending.deadline = c.loop().Now().Add(c.cfg.linger)
	c.writing = false // its task is about to fail
	c.endOutput()
	if c.flush(); c.phase == flushing {
		c.ending.timer = c.loop().CallAt(c.ending.deadline, c.giveUp)
	}
}

// cut ends the connection now, with a reset.
func (c *Conn) cut(cause error) {
	if c.phase <= flushing {
		c.leaveOpen(lingering, cause)
		c.finish()
	}
	c.release(c.stream.Abort)
}

// giveUp ends a closed connection whose time is up.
func (c *Conn) giveUp() {
	if c.phase == flushing {
		c.cut(c.opError("close", errUnflushed))
	}
	c.release(c.stream.Close)
}

func (c *Conn) leaveOpen(next phase, cause error) {
	c.phase = next
	if e := c.end(); e.cause == nil {
		e.cause = cause
	}
	c.buffers().release(&c.in)
	c.idle.stop()
	c.gates.wakeReaders()
	c.gates.wakeWriters()
}

// finish is the end as the user sees it.
func (c *Conn) finish() {
	c.buffers().release(&c.out)
	if c.tls != nil {
		c.tls.postponed = nil
	}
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

// linger follows the flush. Closing a socket that has input unread, or gets more,
// sends a reset, and that destroys what the peer has not received yet.
func (c *Conn) linger() {
	c.phase, c.blocked = lingering, false
	c.finish()
	if c.socketEnded || c.kind != sock.Bytes {
		c.release(c.stream.Close)
		return
	}
	if c.sendState == owesEOF {
		c.sendEOF()
	}
	c.discardInput()
	c.checkLinger()
}

// checkLinger lets the socket go if the peer is quiet and has everything. A
// closing loop waits only for a peer that has shown that it might cause a reset.
func (c *Conn) checkLinger() {
	if c.phase != lingering {
		return
	}
	e, l := c.ending, c.loop()
	talking, left := e.talking, e.deadline.Sub(l.Now())
	if left <= 0 || !e.heard && c.cfg.network.open.closing || !talking && c.stream.Delivered() {
		c.release(c.stream.Close)
		return
	}
	e.talking, e.recheck = false, max(firstRecheck, 2*e.recheck)
	e.stopTimer()
	e.timer = l.CallLater(min(e.recheck, left), c.checkLinger)
	if c.cfg.network.open.closing {
		e.recheck = 0 // the loop's timers are off, and it calls at its own pace
	}
}

func (c *Conn) discardInput() {
	scratch := c.buffers().borrow()
	defer c.buffers().giveBack(scratch)
	for range maxDiscardReads {
		if _, err := c.readSocket(scratch); err != nil {
			break
		}
		c.ending.heard, c.ending.talking = true, true
	}
	if c.socketEnded && c.phase == lingering {
		c.release(c.stream.Close)
	}
	c.watch()
}

func (c *Conn) release(closeSocket func() error) {
	if c.phase != gone {
		c.phase = gone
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
