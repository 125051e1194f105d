package loopnet

import (
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

const (
	// probesPerTimeout is how often in one idle timeout a quiet connection's kernel buffers are checked.
	probesPerTimeout = 16
	// A receiver takes fewer than windowBytes without reading them. With more, its sender may have to wait.
	windowBytes = 32 << 10
)

// An idleTimer closes a connection on which no bytes move. Its methods do nothing on nil.
//
// Reads and writes restart it. The kernel also moves bytes with no event, as when a slow
// peer drains a large send buffer. So when that is possible and the reads and writes have
// stopped, a probe compares the kernel's counts from time to time. A busy connection, and
// one that exchanges small messages, makes no such system calls.
type idleTimer struct {
	conn    *Conn
	timeout time.Duration
	timer   *loop.Timer
	probe   *loop.Timer // nil unless it is pending
	queued  sock.Queued // at the last check, less what the reads and writes since have outdated
	written int         // since the kernel last had nothing unsent, up to windowBytes
	state   idleState
}

// An idleState says how recently bytes have moved. Any may follow any other.
type idleState uint8

const (
	quiet     idleState = iota // not since the probe was set
	busy                       // since the probe was set, so it need not check
	suspended                  // not for the whole timeout, but this end was holding the peer back
)

// SetIdleTimeout closes the connection, with an error that matches ErrIdle,
// once no bytes have moved either way for d, counted from now. Bytes that are
// still unsent then are dropped. A d of zero or less turns the timeout off.
//
// Bytes that the kernel sends or receives count, even with no Read or Write. Time for
// which this end holds the input back does not, unless the peer has stopped reading too.
func (c *Conn) SetIdleTimeout(d time.Duration) {
	if d <= 0 || c.phase != open {
		c.stopIdleTimer()
		return
	}
	if c.idle == nil {
		c.idle = &idleTimer{conn: c, queued: c.stream.Queued()}
		if c.idle.queued.Unsent > 0 {
			c.idle.written = windowBytes
		}
		c.idle.timer = c.loop().CallLater(d, c.idle.expire)
	}
	if c.idle.timeout != d {
		c.idle.stopProbe()
	}
	c.idle.timeout = d
	c.idle.restart()
}

func (c *Conn) stopIdleTimer() {
	if c.idle != nil {
		c.idle.timer.Cancel()
		c.idle.stopProbe()
		c.idle = nil
	}
}

func (idle *idleTimer) restart() {
	if idle != nil {
		idle.timer.Reset(idle.timeout)
		idle.state = busy
		idle.probeIfNeeded()
	}
}

func (idle *idleTimer) noteRead(n int) {
	if idle != nil {
		idle.queued.Unread = max(0, idle.queued.Unread-n)
		idle.restart()
	}
}

func (idle *idleTimer) noteWritten(n int) {
	if idle != nil {
		idle.queued.Unsent, idle.written = 0, min(idle.written+n, windowBytes)
		idle.restart()
	}
}

// noteSocketFull takes the count against which the peer's next reads will show.
func (idle *idleTimer) noteSocketFull() {
	if idle == nil {
		return
	}
	moved := idle.kernelMovedBytes()
	idle.written = windowBytes
	if moved || idle.state == suspended {
		idle.restart()
	}
	idle.probeIfNeeded()
}

// kernelMovedBytes reports whether the kernel has sent or received anything since the last call.
func (idle *idleTimer) kernelMovedBytes() bool {
	before := idle.queued
	idle.queued = idle.conn.stream.Queued()
	if idle.queued.Unsent == 0 {
		idle.written = 0
	}
	return idle.queued.Unread > before.Unread || idle.queued.Unsent < before.Unsent
}

// probeIfNeeded sets the probe if bytes can move with no event.
func (idle *idleTimer) probeIfNeeded() {
	if idle == nil || idle.probe != nil || idle.state == suspended {
		return
	}
	c := idle.conn
	inputUnwatched := c.want&poller.Read == 0 && c.readState == receiving && !c.paused
	if inputUnwatched || idle.written == windowBytes {
		idle.state = quiet
		idle.probe = c.loop().CallLater(max(idle.timeout/probesPerTimeout, time.Millisecond), idle.runProbe)
	}
}

func (idle *idleTimer) stopProbe() {
	if idle.probe != nil {
		idle.probe.Cancel()
		idle.probe = nil
	}
}

func (idle *idleTimer) runProbe() {
	idle.probe = nil
	if idle.state == quiet && idle.kernelMovedBytes() {
		idle.restart()
	}
	idle.probeIfNeeded()
}

func (idle *idleTimer) expire() {
	switch c := idle.conn; {
	case idle.kernelMovedBytes():
		idle.restart()
	case c.room == socketFull:
		c.abort(c.opError("read", ErrIdle))
	case c.paused, c.consumer() == tasks && idle.queued.Unread+c.unreadInput() >= windowBytes:
		idle.stopProbe()
		idle.state = suspended // until a read, a write or ResumeReading
	default:
		c.beginClose(c.opError("read", ErrIdle))
	}
}
