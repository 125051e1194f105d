package loopnet

import (
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// This file has what a PacketConn shares with a Conn that carries messages.

const (
	// maxPacketsPerTurn keeps one busy socket from starving the others. It is more than a
	// default receive buffer holds, so a callback can take all that one turn has sent it.
	maxPacketsPerTurn = 512

	// maxLoopbackBurst is how many bytes may go to one loopback port in a turn before the
	// senders yield. Each datagram also counts for the kernel's own overhead.
	maxLoopbackBurst = 32 << 10
	datagramOverhead = 1 << 10

	// Where no event says that a receiver has room again, a write is retried after
	// a delay that doubles from the first of these to the second.
	minWriteRetry = time.Millisecond
	maxWriteRetry = 100 * time.Millisecond
)

func nextWriteRetry(last time.Duration) time.Duration {
	return min(max(minWriteRetry, 2*last), maxWriteRetry)
}

// readMessages gives OnData the messages that have arrived. Each takes a read of its own.
func (c *Conn) readMessages() {
	for range maxPacketsPerTurn {
		if !c.readAndDeliver() || !c.takesData() || c.readState != receiving {
			return
		}
	}
}

// A pacer keeps tasks from overflowing a UDP socket of their own loop. The kernel never
// makes a sender wait on loopback: it drops what the receiver has no room for. And
// a receiver on the sender's loop cannot read until the sender suspends.
type pacer struct {
	turn uint64
	sent map[int]int // bytes in that turn, by destination port
}

// pace follows a task's successful send of size bytes. It yields if the destination has had a full burst.
func (p *pacer) pace(t *loop.Task, to net.Addr, size int) {
	udp, ok := to.(*net.UDPAddr)
	if !ok || len(udp.IP) > 0 && !udp.IP.IsLoopback() && !udp.IP.IsUnspecified() {
		return
	}
	if p.sent == nil {
		p.sent = map[int]int{}
	}
	if turn := t.Loop().Stats().Turns; turn != p.turn {
		p.turn = turn
		clear(p.sent)
	}
	p.sent[udp.Port] += size + datagramOverhead
	if p.sent[udp.Port] >= maxLoopbackBurst {
		_ = t.Yield() // the datagram is sent, so a cancellation is for the next call to report
	}
}

// paceWrite is pacer.pace for a Conn.
func (c *Conn) paceWrite(t *loop.Task, size int) {
	if local, ok := c.LocalAddr().(*net.UDPAddr); ok && local.IP.IsLoopback() { // RemoteAddr allocates
		c.origin.network.pacer.pace(t, c.RemoteAddr(), size)
	}
}

// A unixgramStream is a connected Unix datagram socket that waits for room on every system.
//
// When the receiver is full, Linux fails a write with EAGAIN and gives an event
// later. The BSDs fail it with ENOBUFS and go on calling the socket writable. This
// type turns that into EAGAIN, and withholds the write events for a while.
type unixgramStream struct {
	sock.Stream
	loop    *loop.Loop
	notify  func(poller.Interest)
	want    poller.Interest
	backoff time.Duration
	timer   *loop.Timer // not nil while write events are withheld
}

// withBackoff wraps stream in a unixgramStream if it is that kind of socket.
func withBackoff(l *loop.Loop, stream sock.Stream) sock.Stream {
	if stream.Kind() != sock.Messages || stream.LocalAddr().Network() != "unixgram" {
		return stream
	}
	return &unixgramStream{Stream: stream, loop: l}
}

func (s *unixgramStream) Notify(fn func(poller.Interest)) error {
	s.notify = fn
	return s.Stream.Notify(fn)
}

func (s *unixgramStream) Want(want poller.Interest) error {
	s.want = want
	if s.timer != nil {
		want &^= poller.Write
	}
	return s.Stream.Want(want)
}

func (s *unixgramStream) Write(p []byte) (int, error) {
	n, err := s.Stream.Write(p)
	if err != syscall.ENOBUFS {
		s.backoff = 0
		return n, err
	}
	if s.timer == nil {
		s.backoff = nextWriteRetry(s.backoff)
		s.timer = s.loop.CallLater(s.backoff, s.endBackoff)
		if err := s.Want(s.want); err != nil {
			return 0, err
		}
	}
	return 0, syscall.EAGAIN
}

func (s *unixgramStream) endBackoff() {
	s.timer = nil
	if s.Want(s.want) != nil {
		s.notify(poller.Write) // no event will come, so the writer must try again without one
	}
}

func (s *unixgramStream) Close() error {
	if s.timer != nil {
		s.timer.Cancel()
	}
	return s.Stream.Close()
}

// Abort is Close, since a datagram socket has no reset.
func (s *unixgramStream) Abort() error { return s.Close() }
