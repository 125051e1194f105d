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
	// After maxDiscarded bytes it reads no more, so that a flood blocks its sender and not a fake clock.
	maxDiscarded = 64 << 20
	// maxSpareLooks is how often it is looked at while it lingers only as a precaution.
	maxSpareLooks = 5
)

// An ending is the state of a Conn that has met an error or been closed.
type ending struct {
	readErr, writeErr error
	cause             error // for OnClose
	closedByUser      bool
	notified          bool

	deadline   time.Time // for flushing and lingering
	timer      *loop.Timer
	recheck    time.Duration
	discarded  int  // bytes of input since the close
	talking    bool // some came since the last look
	spareLooks uint8
}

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

// beginClose begins an orderly close.
func (c *Conn) beginClose(cause error) {
	if c.phase != open {
		return
	}
	if cause == nil && c.inputEnded { // a failure that a task has met is no orderly end
		cause = c.opError("read", c.end().readErr)
	}
	c.leaveOpen(flushing, cause)
	c.ending.deadline = c.loop().Now().Add(c.cfg.linger)
	c.writing = false // its task is about to fail
	c.endOutput()
	if c.flush(); c.phase == flushing {
		c.ending.timer = c.loop().CallAt(c.ending.deadline, c.giveUp)
	}
}

// abort ends the connection now, with a reset.
func (c *Conn) abort(cause error) {
	if c.phase <= flushing {
		c.leaveOpen(lingering, cause)
		c.finish()
	}
	c.release(c.stream.Abort)
}

// giveUp ends a closed connection whose time is up.
func (c *Conn) giveUp() {
	if c.phase == flushing {
		c.abort(c.opError("close", errUnflushed))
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
	c.waits.wakeReaders()
	c.waits.wakeWriters()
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

// checkLinger lets the socket go if the peer is quiet and has everything. It waits
// a little for one that has everything and talks on, as some systems drop unread
// input on a reset. So does a closing loop for one that lacks some and is silent.
func (c *Conn) checkLinger() {
	if c.phase != lingering {
		return
	}
	e, l := c.ending, c.loop()
	closing, delivered, left := c.cfg.network.open.closing, c.stream.Delivered(), e.deadline.Sub(l.Now())
	if delivered || closing && e.discarded == 0 {
		e.spareLooks++
	}
	if left <= 0 || delivered && !e.talking || e.spareLooks > maxSpareLooks {
		c.release(c.stream.Close)
		return
	}
	if e.talking = false; !closing { // a closing loop has no timers, and looks at its own pace
		e.recheck = max(firstRecheck, 2*e.recheck)
		e.timer = l.CallLater(min(e.recheck, left), c.checkLinger)
	}
}

func (c *Conn) discards() bool { return !c.socketEnded && c.ending.discarded < maxDiscarded }

func (c *Conn) discardInput() {
	scratch := borrowScratch()
	defer scratchPool.Put(scratch)
	for i := 0; i < maxDiscardReads && c.discards(); i++ {
		n, err := c.readSocket(scratch[:])
		if err != nil {
			break
		}
		c.ending.discarded += n
		c.ending.talking = true
	}
	if c.socketEnded && c.phase == lingering {
		c.release(c.stream.Close)
	}
	c.watch()
}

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
