package loopnet

import (
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

const (
	// probesPerTimeout is how often in one idle timeout a connection's kernel buffers are checked.
	probesPerTimeout = 16
	// A receiver takes fewer than windowBytes without reading them. With more, its sender may have to wait.
	windowBytes = 32 << 10
)

// SetIdleTimeout closes the connection, with an error that matches ErrIdle, once it has
// waited d for its peer, counted from now. A d of zero or less turns the timeout off.
//
// It has waited that long if no bytes have moved either way, counting those that the kernel moves
// with no Read or Write. While this end holds the input back, it is not waiting: reading is paused,
// or there is input, even an EOF, that Read has yet to return. The time then starts again.
//
// Output that the peer does not take is always a wait. If the socket is full for d, the connection is
// reset and unsent bytes are dropped. A TCP connection is also idle, whatever this end sends, after d in
// which output was outstanding, none was acknowledged and nothing came.
//
// The close can be up to d/8 late.
func (c *Conn) SetIdleTimeout(d time.Duration) { c.setIdleTimeout(bothWays, d) }

// SetReadIdleTimeout closes the connection, with an error that matches ErrIdle, once no input has
// come for d, counted from now, whatever this end sends. It suits a peer that sends heartbeats.
// It is independent of SetIdleTimeout, and closes in the same way, up to d/8 late.
//
// Time does not count while reading is paused, or while input waits that Read has not taken or
// OnData has not seen. It then starts again. An EOF turns the timeout off, as does a d of zero or less.
func (c *Conn) SetReadIdleTimeout(d time.Duration) { c.setIdleTimeout(inputOnly, d) }

func (c *Conn) setIdleTimeout(counts traffic, d time.Duration) {
	c.origin.network.inner.MustBeOnLoop()
	idle := c.idle
	if idle != nil && idle.counts != counts {
		idle = idle.next
	}
	if d <= 0 || c.phase != open {
		idle.stop()
		return
	}
	if idle == nil {
		idle = newIdleTimer(c, counts, d)
	}
	changed := idle.timeout != d
	idle.timeout, idle.unansweredSince = d, c.loop().Now()
	if changed && idle.probing {
		idle.setProbe()
	}
	idle.restart()
}

func (c *Conn) stopIdleTimer() {
	for c.idle != nil {
		c.idle.stop()
	}
}

// holdsInputBack reports whether the input is waiting for this end, so that its silence says
// nothing of the peer. The argument is how many bytes of it the kernel has. Whatever
// can turn the answer to false calls idleTimer.noteInput, noteInputTaken or resume.
func (c *Conn) holdsInputBack(unread int) bool {
	switch {
	case c.paused:
		return true
	case c.consumer() != tasks && !c.mayGetReader():
		return false
	case c.unreadInput() > 0, unread > 0 && c.tls == nil:
		return true
	case c.kind == sock.Messages, c.consumer() != tasks && unread == 0:
		return false
	case c.kind == sock.Pipe && c.writeState != nothingSent: // a write end always reads as an EOF
		return false
	}
	// Only a read shows an EOF, or whether TLS records hold any input.
	if c.readState == receiving && !c.startingTLS() && c.want&poller.Read == 0 {
		c.fill()
		c.wakeForInput()
	}
	failed := c.ending != nil && c.ending.readErr != nil
	return c.in != nil || c.readState == inputEnded && !c.endReturned && !failed
}

// hasUnseenInput is holdsInputBack for SetReadIdleTimeout. That goes on while the output is stuck, so it
// must also allow for input that the high-water mark keeps from OnData, or that waits for an OnData to be set.
func (c *Conn) hasUnseenInput(unread int) bool {
	switch {
	case c.paused, c.consumer() == tasks, c.mayGetReader():
		return c.holdsInputBack(unread)
	case unread > 0:
		return true
	case c.consumer() == nobody:
		return c.in != nil
	default: // only a read shows an EOF
		return c.readState == receiving && c.stoppedByHighWater() && !c.startingTLS() && c.fill()
	}
}

// traffic says which bytes keep an idleTimer from expiring.
type traffic uint8

const (
	bothWays  traffic = iota // for SetIdleTimeout
	inputOnly                // for SetReadIdleTimeout
)

// An idleTimer keeps one of a connection's two idle timeouts. Conn.idle is a list of those
// that are set. The methods that a Conn calls apply to the whole list, which may be nil.
//
// Reads and writes restart its timer. The kernel also moves bytes with no event, as when a slow peer
// drains a large send buffer, and gives none for an acknowledgement. So while either matters, a probe
// compares the kernel's counts from time to time. It makes no system call while input keeps coming.
type idleTimer struct {
	conn    *Conn
	next    *idleTimer
	timeout time.Duration
	timer   *loop.Timer
	probe   *loop.Timer // nil until it is first needed

	queued          sock.Queued // at the last check, as changed by the reads and writes since
	written         int         // since the kernel last had nothing unsent, up to windowBytes
	unansweredSince time.Time   // when the peer was last seen to answer, or to owe no answer

	counts   traffic
	state    idleState
	tcp      bool
	probing  bool // the probe is pending
	answered bool // since the last probe, input or an acknowledgement has come, or none was owed
}

// An idleState says how recently bytes have moved. Any may follow any other.
type idleState uint8

const (
	quiet     idleState = iota // not since the probe was set
	busy                       // since the probe was set
	suspended                  // not for the whole timeout, but this end was holding the input back
)

// newIdleTimer adds a timer to c's list.
func newIdleTimer(c *Conn, counts traffic, timeout time.Duration) *idleTimer {
	idle := &idleTimer{conn: c, next: c.idle, counts: counts}
	c.idle, idle.queued = idle, idle.readQueued()
	_, idle.tcp = c.LocalAddr().(*net.TCPAddr)
	if idle.queued.Unsent > 0 {
		idle.written = windowBytes
	}
	idle.timer = c.loop().CallLater(timeout, idle.expire)
	return idle
}

// stop takes this timer alone off its list. It does nothing on nil.
func (idle *idleTimer) stop() {
	if idle == nil {
		return
	}
	idle.timer.Cancel()
	idle.probe.Cancel()
	if c := idle.conn; c.idle == idle {
		c.idle = idle.next
	} else if c.idle != nil {
		c.idle.next = nil
	}
}

// ofOutput returns the timer in the list that counts output, or nil.
func (idle *idleTimer) ofOutput() *idleTimer {
	if idle != nil && idle.counts == inputOnly {
		return idle.next
	}
	return idle
}

// readQueued returns those of the kernel's counts that matter to this timer.
func (idle *idleTimer) readQueued() sock.Queued {
	queued := idle.conn.stream.Queued()
	if idle.counts == inputOnly {
		return sock.Queued{Unread: queued.Unread}
	}
	return queued
}

func (idle *idleTimer) restart() {
	idle.timer.Reset(idle.timeout)
	idle.state = busy
	idle.probeIfNeeded()
}

// noteInput records that input has come, and that n bytes of it have left the kernel.
func (idle *idleTimer) noteInput(n int) {
	for ; idle != nil; idle = idle.next {
		idle.queued.Unread, idle.answered = max(0, idle.queued.Unread-n), true
		idle.restart()
	}
}

// noteInputTaken records that this end has taken input that was waiting for it, or is ready to again.
func (idle *idleTimer) noteInputTaken() {
	for ; idle != nil; idle = idle.next {
		idle.restart()
	}
}

// notePauseEnded starts the time again, unless the wait is for the peer to take the output.
func (idle *idleTimer) notePauseEnded() {
	for ; idle != nil; idle = idle.next {
		if idle.counts == inputOnly || idle.conn.room != socketFull {
			idle.restart()
		}
	}
}

// resume ends a suspension, after a change in who takes the input.
func (idle *idleTimer) resume() {
	for ; idle != nil; idle = idle.next {
		if idle.state == suspended {
			idle.restart()
		}
	}
}

func (idle *idleTimer) noteWritten(n int) {
	idle = idle.ofOutput()
	if idle == nil {
		return
	}
	idle.queued.Unsent, idle.written = 0, min(idle.written+n, windowBytes)
	if idle.tcp {
		idle.answered = idle.answered || idle.queued.Unacknowledged == 0
		idle.queued.Unacknowledged += int64(n)
	}
	idle.restart()
}

// noteSocketFull takes the count against which the peer's next reads will show.
func (idle *idleTimer) noteSocketFull() {
	idle = idle.ofOutput()
	if idle == nil {
		return
	}
	moved := idle.checkKernel()
	idle.written = windowBytes
	if moved || idle.state == suspended {
		idle.restart()
	}
	idle.probeIfNeeded()
}

// checkKernel reports whether the kernel has sent or received any bytes since the last call.
func (idle *idleTimer) checkKernel() (moved bool) {
	before, now := idle.queued, idle.readQueued()
	idle.queued = now
	if now.Unsent == 0 {
		idle.written = 0
	}
	received := now.Unread > before.Unread
	if received || now.Unacknowledged < before.Unacknowledged || before.Unacknowledged == 0 {
		idle.answered = true
	}
	return received || now.Unsent < before.Unsent
}

// movesUnseen reports whether bytes can move with no event.
func (idle *idleTimer) movesUnseen() bool {
	c := idle.conn
	inputUnwatched := c.want&poller.Read == 0 && c.readState == receiving && !c.paused
	return idle.state != suspended && (inputUnwatched || idle.written == windowBytes)
}

func (idle *idleTimer) probeIfNeeded() {
	for ; idle != nil; idle = idle.next {
		if !idle.probing && (idle.queued.Unacknowledged > 0 || idle.movesUnseen()) {
			idle.setProbe()
		}
	}
}

func (idle *idleTimer) setProbe() {
	idle.probing = true
	if idle.state == busy {
		idle.state = quiet
	}
	interval := max((idle.timeout-1)/probesPerTimeout+1, time.Millisecond)
	if idle.probe == nil {
		idle.probe = idle.conn.loop().CallLater(interval, idle.runProbe)
	} else {
		idle.probe.Reset(interval)
	}
}

func (idle *idleTimer) runProbe() {
	idle.probing = false
	if idle.state != busy || !idle.answered {
		if moved := idle.checkKernel(); moved {
			idle.restart()
		}
	}
	now := idle.conn.loop().Now()
	if idle.answered {
		idle.answered, idle.unansweredSince = false, now
	}
	if idle.queued.Unacknowledged > 0 && now.Sub(idle.unansweredSince) >= idle.timeout {
		idle.closeConn()
		return
	}
	idle.probeIfNeeded()
}

func (idle *idleTimer) expire() {
	switch c := idle.conn; {
	case idle.checkKernel():
		idle.restart()
	case idle.counts == bothWays && c.room != socketFull && c.holdsInputBack(idle.queued.Unread),
		idle.counts == inputOnly && c.hasUnseenInput(idle.queued.Unread):
		idle.state = suspended
	case idle.counts == inputOnly && c.readState != receiving:
		idle.stop()
	default:
		idle.closeConn()
	}
}

// closeConn resets a connection that cannot flush, and closes any other in order.
func (idle *idleTimer) closeConn() {
	c := idle.conn
	if err := c.opError("read", ErrIdle); c.room == socketFull {
		c.fail(err)
	} else {
		c.beginClose(err)
	}
}
