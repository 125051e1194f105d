package loopnet

import (
	"fmt"
	"io"
	"math"
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// An ending holds what a Conn needs only once it has met an error or been closed.
type ending struct {
	readErr, writeErr error
	cause             error // for OnClose
	closingCause      error // for OnClosing; nil until the connection begins to close
	closedByUser      bool  // Close or Abort has been called
	closedByEOF       bool  // the peer's EOF has ended the connection
	moved             bool  // it has gone to another loop, as a new Conn
	unsentMove        *move // that move, until the OnData that made it has returned

	deadline time.Time   // for flushing and lingering
	timer    *loop.Timer // for that deadline, or for the next check of a lingering connection
	// If backlog is not zero, the deadline moves on whenever fewer bytes than that are left to send.
	backlog int
	lingerProgress
}

// ensureEnding returns c.ending, and makes it at the first call.
func (c *Conn) ensureEnding() *ending {
	if c.ending == nil {
		c.ending = new(ending)
	}
	return c.ending
}

// Close never waits. Calls that are waiting fail with net.ErrClosed, and what
// Send accepted is flushed in the background, for the time of WithLinger at most.
// The socket stays until the peer has it all, so that unread input cannot cause
// a reset that loses the tail.
//
// If the last Write was cut short, by this call or before it, the peer gets the
// bytes and then an error. A pipe or a Unix stream with no TLS can only give an EOF.
//
// When a handler of Serve closes its own connection, the EOF goes out once it suspends or returns.
func (c *Conn) Close() error {
	c.origin.network.inner.MustBeOnLoop()
	if c.ensureEnding().closedByUser {
		return c.opError("close", net.ErrClosed)
	}
	c.ending.closedByUser = true
	c.beginClose(nil)
	return nil
}

// Abort closes the connection with a reset, and drops what is unsent. OnClose
// gets an error that matches ECONNABORTED.
//
// The kernel has no way to ask for a reset on a pipe or a Unix stream, so there the
// peer reads an EOF. On a Unix stream Linux gives it ECONNRESET if input was unread.
func (c *Conn) Abort() {
	c.origin.network.inner.MustBeOnLoop()
	c.ensureEnding().closedByUser = true
	if c.phase <= flushing {
		c.abort(c.opError("close", syscall.ECONNABORTED))
	}
}

// OnClose has fn called exactly once, when the connection has closed and its
// flush has ended, even if that was before this call. The error is nil for an
// orderly end, which includes the closing of the loop.
//
// With no OnData, the connection notices an EOF only if no bytes came before it; those wait for a reader.
// Once a task has called Read or Write, the EOF waits for Read too, unless OnEOF is set. Then fn follows
// Close, the idle timeout or a failed write, and gets any failure that a Read or Write has met.
func (c *Conn) OnClose(fn func(err error)) {
	c.origin.network.inner.MustBeOnLoop()
	c.onClose = fn
	if c.phase > flushing {
		c.notifyClosed()
	} else {
		c.watchForEnd()
	}
}

// closedError returns the error for a call on a closed connection.
func (c *Conn) closedError() error {
	if e := c.ensureEnding(); e.cause != nil && !e.closedByUser {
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
		cause = c.opError("read", c.ensureEnding().readErr)
	}
	c.leaveOpen(flushing, cause)
	c.ending.deadline = c.loop().Now().Add(c.origin.Linger)
	inCallOverMark := c.overMark.inCall
	if w := c.waits; w != nil && w.handler != nil && w.handler == c.loop().Current() {
		c.flushSoon() // this may be a deferred Close, and Serve has yet to see the panic that runs it
	} else {
		c.flush()
	}
	switch {
	case c.phase != flushing:
	case inCallOverMark: // the peer's input chose this moment, so a slow reader must not lose by it
		c.ending.backlog = math.MaxInt
		c.checkBacklog()
	default:
		c.ending.timer = c.loop().CallAt(c.ending.deadline, c.onLingerTimeout)
	}
}

// backlogChecks is how often in one linger time a flush that lasts while the peer reads checks its progress.
const backlogChecks = 8

// checkBacklog gives a flush the whole linger time again whenever the peer has read something.
func (c *Conn) checkBacklog() {
	e, l := c.ending, c.loop()
	if left := c.unsent() + c.stream.Queued().Unsent; left < e.backlog {
		e.backlog, e.deadline = left, l.Now().Add(c.origin.Linger)
	}
	if timeLeft := e.deadline.Sub(l.Now()); timeLeft > 0 {
		e.timer = l.CallLater(min(timeLeft, max(c.origin.Linger/backlogChecks, time.Millisecond)), c.checkBacklog)
	} else {
		c.onLingerTimeout()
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

// fail is abort for a cause that nobody has been told of. If that drops bytes which
// Send accepted, and neither OnClose nor a task will hear of it, it is reported.
func (c *Conn) fail(cause error) {
	drops := c.phase <= flushing && c.owesDrain && (c.unsent() > 0 || c.writeState == writeFailed)
	if drops && c.onClose == nil && (c.phase != open || c.consumer() != tasks) {
		c.origin.reportSoon(cause)
	}
	c.abort(cause)
}

func (c *Conn) onLingerTimeout() {
	if unreported := c.expire(); unreported > 0 {
		c.origin.reportSoon(c.unflushedError(unreported))
	}
}

// expire releases a closed connection whose time for flushing and lingering is up.
// It returns the number of bytes that it dropped with no OnClose to tell.
func (c *Conn) expire() (unreported int) {
	c.room = maybeWritable // the peer may have made room, too little for an event
	c.flush()
	if c.phase == flushing {
		if c.onClose == nil {
			unreported = c.unsent()
		}
		c.abort(c.unflushedError(c.unsent()))
	}
	c.endLinger()
	return unreported
}

func (c *Conn) unflushedError(dropped int) error {
	return c.opError("close", timeoutError(fmt.Sprintf("the time for flushing ran out with %d bytes unsent", dropped)))
}

// leaveOpen records the first cause, and ends the calls that are waiting.
func (c *Conn) leaveOpen(next phase, cause error) {
	c.phase = next
	if e := c.ensureEnding(); e.cause == nil {
		e.cause = cause
	}
	if c.ending.closingCause == nil {
		c.ending.closingCause = c.closingCause(cause)
		c.notifyClosing()
	}
	c.buffers().release(&c.in)
	c.stopIdleTimer()
	c.watchReadDeadline()
	c.interruptWrites()
	if c.startingTLS() {
		c.abandonTLS()
	}
	if c.waits != nil {
		c.waits.wakeReaders()
	}
}

// finish drops what is unsent, and tells OnClose and the listener that the connection has ended.
func (c *Conn) finish() {
	c.dropOutput()
	c.forgetStreamCallbacks()
	c.ending.stopTimer()
	c.notifyClosed()
	if ln := c.origin.listener; ln != nil {
		ln.connEnded()
	}
}

func (c *Conn) notifyClosed() {
	e := c.ending
	if c.onClose == nil || e.moved {
		return
	}
	fn := c.onClose
	c.onClose = nil
	c.loop().CallSoon(func() {
		c.callOnClosing()
		callWith(c, fn, e.cause)
	})
}

// release closes the socket, unless that has been done.
func (c *Conn) release(closeSocket func() error) {
	if c.phase != released {
		c.phase = released
		c.ending.stopTimer()
		c.origin.network.open.removeConn(c)
		_ = closeSocket() // the descriptor is gone in any case
		if ln := c.origin.listener; ln != nil {
			ln.connReleased()
		}
	}
}

func (e *ending) stopTimer() {
	if e.timer != nil {
		e.timer.Cancel()
		e.timer = nil
	}
}

const (
	// A lingering connection is checked after firstLingerCheck, and then at doubling intervals.
	firstLingerCheck = 50 * time.Millisecond
	// maxGraceChecks bounds the checks of a connection that lingers only as a precaution.
	maxGraceChecks = 5
	// maxDiscardReads is how many reads a closed connection makes for one event.
	maxDiscardReads = 4
	// After maxDiscarded bytes it reads no more, so that a flood blocks its sender and not a fake clock.
	maxDiscarded = 64 << 20
)

// lingerProgress is what a closed connection remembers between checks.
type lingerProgress struct {
	checkInterval    time.Duration
	graceChecks      int
	discarded        int // bytes of input since the close
	discardedAtCheck int // the same, at the last check
}

// linger follows the flush. Closing a socket that has input unread, or gets more,
// sends a reset, and that destroys what the peer has not received yet.
func (c *Conn) linger() {
	c.phase, c.room = lingering, maybeWritable
	c.finish()
	if c.peerHasFinished() || c.kind != sock.Bytes {
		c.endLinger()
		return
	}
	if c.writeState == eofPending {
		c.sendEOF()
	}
	c.discardInput()
	c.checkLinger()
}

// peerHasFinished reports whether closing the socket now is safe because no more input can come.
// It is not if the close is to be a reset, which would discard what the peer has yet to receive.
func (c *Conn) peerHasFinished() bool {
	return c.socketInput == exhausted && c.writeState != resetPending
}

// endLinger closes the socket, with a reset if the stream was cut short.
func (c *Conn) endLinger() {
	if c.writeState == resetPending {
		c.release(c.stream.Abort)
	} else {
		c.release(c.stream.Close)
	}
}

// checkLinger releases the socket if the peer has received everything and is quiet.
//
// It waits briefly for a peer that has everything and goes on sending, since some
// systems drop unread input when they get a reset. Loop.Close also waits briefly
// for a silent peer that has not acknowledged its data.
func (c *Conn) checkLinger() {
	if c.phase != lingering {
		return
	}
	e, l := c.ending, c.loop()
	loopClosing, delivered := c.origin.network.open.closing, c.delivered()
	silent, timeLeft := e.discarded == e.discardedAtCheck, e.deadline.Sub(l.Now())
	if delivered || loopClosing && e.discarded == 0 {
		e.graceChecks++
	}
	if timeLeft <= 0 || delivered && silent || e.graceChecks > maxGraceChecks {
		c.endLinger()
		return
	}
	e.discardedAtCheck = e.discarded
	if !loopClosing { // a closing loop fires no timers, so the registry makes the checks
		e.checkInterval = max(firstLingerCheck, 2*e.checkInterval)
		e.timer = l.CallLater(min(e.checkInterval, timeLeft), c.checkLinger)
	}
}

// discardsInput reports whether a closed connection should go on reading.
func (c *Conn) discardsInput() bool {
	return c.socketInput != exhausted && c.ending.discarded < maxDiscarded && !c.shared()
}

// shared reports whether the socket may have another holder. If so, closing must neither
// shut it down nor take its input.
func (c *Conn) shared() bool {
	s, ok := c.stream.(sock.Shareable)
	return ok && s.Shared()
}

// delivered reports whether the peer has all that was written. A shared socket sends no EOF
// while it lingers, so it does not keep the peer waiting for the sake of an acknowledgement.
func (c *Conn) delivered() bool {
	return c.stream.Delivered() || c.shared() && c.stream.Queued().Unsent == 0
}

// stopDiscarding has c read nothing more from its peer once it is closed.
func (c *Conn) stopDiscarding() {
	e := c.ensureEnding()
	e.discarded, e.discardedAtCheck = maxDiscarded, maxDiscarded
}

func (c *Conn) discardInput() {
	scratch := borrowScratch()
	defer scratchPool.Put(scratch)
	failed := false
	for i := 0; i < maxDiscardReads && c.discardsInput(); i++ {
		n, err := c.readSocket(scratch[:])
		if err != nil {
			failed = err != io.EOF && c.socketInput == exhausted
			break
		}
		c.ending.discarded += n
	}
	if c.phase == lingering && (c.peerHasFinished() || failed) {
		c.endLinger()
	}
	c.watch()
}
