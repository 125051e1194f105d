package loopnet

import (
	"io"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
)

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
	loopClosing, delivered := c.origin.network.open.closing, c.stream.Delivered()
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
	return c.socketInput != exhausted && c.ending.discarded < maxDiscarded
}

// stopDiscarding has c read nothing more from its peer once it is closed.
func (c *Conn) stopDiscarding() {
	e := c.end()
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
