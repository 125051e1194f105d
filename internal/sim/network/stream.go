package network

import (
	"io"
	"net"
	"slices"
	"syscall"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

// One read in shortReadOdds stops short at a seeded place.
const shortReadOdds = 4

// A stream is one end of a TCP or Unix connection. Its errors are Linux's.
type stream struct {
	socket
	route
	remote       net.Addr
	peer         *stream   // nil until the SYN has arrived
	listener     *listener // the one that accepts it or, for a Unix dialler, that it dials
	connectTimer agenda.Entry
	entry        container.Node[*stream] // in its node's streams
	linkEntry    container.Node[*stream] // in its link's
	listed       bool
	timeout      timeout

	wire     wire
	payload  trace.Message // what Write sends
	window   int           // the most that unread can be
	unread   int           // bytes written that the peer has not read
	lostAcks int           // bytes that have reached the peer while the way back was cut
	input    container.Queue[*message]

	forGoroutines bool // this end, and not only its peer, asked to be opaque
	outlivesKill  bool // its process was killed, and left it for the loop to close

	established     bool
	sentFin, gotFin bool
	reset           bool  // one was sent or received, or the connect timed out
	err             error // reported once
}

var (
	_ sock.Stream   = (*stream)(nil)
	_ sock.Replayed = (*stream)(nil)
)

func (st *Stack) newStream(r route, local, remote net.Addr) *stream {
	s := &stream{socket: socket{stack: st, local: local}, route: r, remote: remote, payload: trace.Data}
	s.window = st.node.net.windows.tcp
	if s.isUnix() {
		s.window = st.node.net.windows.unix
	}
	s.readiness, s.wire.next.Fire = s.ready, s.transmit
	return s
}

func (*stream) Kind() sock.Kind        { return sock.Bytes }
func (s *stream) RemoteAddr() net.Addr { return s.remote }
func (s *stream) Delivered() bool      { return s.isUnix() || s.wire.segments.Len() == 0 || s.stack.down }

func (s *stream) Handshaking(active bool) {
	switch {
	case s.opaque:
	case active:
		s.payload = trace.Handshake
	default:
		s.payload = trace.Encrypted
	}
}

func (s *stream) isUnix() bool { return !s.dst.IsValid() }

// ready is asked many times for each segment, so it does not work out room that nobody wants.
func (s *stream) ready() poller.Interest {
	ready := readableIf(s.input.Len() > 0 || s.gotFin || s.reset)
	if s.want&poller.Write != 0 && (s.reset || s.established && (s.sentFin || s.hasRoom())) {
		ready |= poller.Write
	}
	return ready
}

func (s *stream) Read(p []byte) (int, error) {
	switch {
	case s.stack.down:
		return 0, syscall.EAGAIN
	case s.input.Len() > 0:
		return s.take(p[:s.readLimit(len(p))]), nil
	case s.isUnix() && s.err != nil: // TCP would report an earlier EOF instead
		return 0, s.takeError()
	case s.gotFin || s.reset && s.err == nil:
		return 0, io.EOF
	case s.reset:
		return 0, s.takeError()
	default:
		return 0, syscall.EAGAIN
	}
}

// readLimit draws where a read stops. It never shortens a read of TLS records, or
// of the bytes before a reset, since a reader may not read again after that. Nor
// does it at the end of a stall, when overdue timers would overtake the rest of the bytes.
func (s *stream) readLimit(room int) int {
	first, r := *s.input.At(0), s.from.rand
	if first.kind != trace.Data || s.reset || s.stack.justResumed() || r.Uint32N(shortReadOdds) != 0 {
		return room
	}
	if most := min(room, len(first.data)-first.taken); most > 0 {
		return 1 + r.IntN(most)
	}
	return room
}

// take fills p from the input. A handshake's write is never joined to another.
func (s *stream) take(p []byte) (n int) {
	for n < len(p) && s.input.Len() > 0 {
		m := *s.input.At(0)
		handshake := m.kind == trace.Handshake
		if handshake && n > 0 {
			break
		}
		copied := copy(p[n:], m.data[m.taken:])
		n += copied
		m.taken += copied
		if m.taken == len(m.data) {
			s.net().recycle(s.input.Pop())
		}
		if handshake {
			return n
		}
	}
	s.peer.unread -= n
	s.peer.changed()
	return n
}

func (s *stream) Write(p []byte) (int, error) {
	switch {
	case s.muted():
		return len(p), nil
	case s.isUnix() && (s.sentFin || s.peer.closed): // it needs no reset to learn this, and leaves any for Read
		return 0, syscall.EPIPE
	case s.reset || s.sentFin:
		return 0, s.takeError()
	case len(p) == 0:
		return 0, nil
	case s.payload == trace.Handshake: // its size varies, so it must not fill the window
	case s.unread == s.window:
		return 0, syscall.EAGAIN
	default:
		p = p[:min(len(p), s.window-s.unread)]
		s.unread += len(p)
		if s.unread == s.window && s.peer != nil && !s.peer.hasRoom() {
			s.advise(adviceBothFull)
		}
	}
	s.sendPayload(p)
	return len(p), nil
}

// takeError returns EPIPE once the first error has been reported.
func (s *stream) takeError() error {
	err := s.err
	s.err = nil
	if err == nil {
		return syscall.EPIPE
	}
	return err
}

func (s *stream) CloseWrite() error {
	if s.reset {
		return syscall.ENOTCONN
	}
	if !s.sentFin && !s.muted() {
		s.sentFin = true
		s.send(trace.Fin, nil)
		s.changed()
	}
	return nil
}

// Close resets the connection if input is unread.
func (s *stream) Close() error {
	if !s.established || s.hasUnreadInput() || s.CloseWrite() != nil {
		s.abort()
		return nil
	}
	s.closeLocal()
	s.retireIfDone()
	return nil
}

// hasUnreadInput counts a Unix peer's bytes from the moment when they are written, as the kernel does.
func (s *stream) hasUnreadInput() bool { return s.input.Len() > 0 || s.isUnix() && s.peer.unread > 0 }

// Abort is only a Close on a Unix stream, since the kernel has no way to ask for a reset there.
// A wrapper is the exception: it aborts for input that the kernel would still have held.
func (s *stream) Abort() error {
	if s.isUnix() && !s.forGoroutines {
		return s.Close()
	}
	s.abort()
	return nil
}

func (s *stream) abort() {
	if s.muted() {
		return
	}
	s.closeLocal()
	if s.peer == nil {
		s.clearWire() // its SYN has not arrived, so there is no peer to reset
	} else {
		s.sendReset()
	}
	s.retireIfDone()
}

func (s *stream) sendReset() {
	if !s.reset {
		s.reset = true
		s.stopRetransmitting()
		s.send(trace.Reset, nil)
	}
}

// answerWithReset answers a segment that has found no socket.
func (s *stream) answerWithReset() {
	s.sendReset()
	if s.wire.segments.Len() == 0 { // an earlier reset was lost, or a crash sent none
		s.wire.orphaned = true
		s.send(trace.Reset, nil)
	}
	s.wire.answering = true
}

// closeLocal closes this end, and sends nothing to the peer.
func (s *stream) closeLocal() {
	s.unbind()
	s.net().agenda.Cancel(&s.connectTimer)
	s.input = container.Queue[*message]{}
}

// fail ends the connection with an error from the network. What has arrived can still be read.
func (s *stream) fail(err error) {
	s.reset, s.err = true, err
	s.net().agenda.Cancel(&s.connectTimer)
	s.clearWire()
	s.retireIfDone()
	s.changed()
}

// receive handles a segment from the peer, and takes ownership of it.
func (s *stream) receive(m *message) {
	switch kind := m.kind; {
	case s.reset && (kind == trace.Reset || s.peer.reset):
	case s.reset:
		s.answerWithReset()
	case kind == trace.Reset:
		s.fail(s.resetError())
	case kind == trace.Fin:
		s.gotFin = true
	case s.closed:
		s.answerWithReset()
	case kind == trace.SynAck:
		s.finishDial()
	case kind == trace.Ack:
		s.joinBacklog()
	default:
		s.peer.lostAcks += len(m.data)
		if !s.isCut() {
			s.peer.lostAcks = 0
		}
		s.input.Push(m)
		s.changed()
		return
	}
	s.net().recycle(m)
	s.changed()
}

func (s *stream) resetError() error {
	switch {
	case !s.established:
		return syscall.ECONNREFUSED
	case s.gotFin && !s.isUnix():
		return syscall.EPIPE
	default:
		return syscall.ECONNRESET
	}
}

// peerBuffer is the part of the window that stands for a TCP peer's receive
// buffer. A real sender cannot see the peer read what is in there.
const peerBuffer = 64 << 10

func (s *stream) Queued() sock.Queued {
	q := sock.Queued{Unsent: s.unread}
	if _, tcp := s.local.(*net.TCPAddr); tcp {
		q.Unsent = max(0, q.Unsent-peerBuffer)
		q.Unacknowledged = int64(max(q.Unsent, s.unacknowledged()))
	}
	for i := range s.input.Len() {
		m := *s.input.At(i)
		q.Unread += len(m.data) - m.taken
	}
	return q
}

// unacknowledged counts the bytes that have not arrived, or whose acknowledgement cannot.
func (s *stream) unacknowledged() (n int) {
	for i := range s.wire.segments.Len() {
		n += len((*s.wire.segments.At(i)).data)
	}
	if s.lostAcks > 0 && s.peer.isCut() {
		n += s.lostAcks
	}
	return n
}

// ResetConns fails both ends of each stream between two different nodes with
// ECONNRESET, and drops what they have in flight. It leaves a dial whose SYN has not arrived.
func (n *Net) ResetConns(a, b *Node) {
	n.recordLink(trace.ResetConns, a, b)
	for _, s := range streamsBetween(a, b) {
		s.resetBothEnds()
	}
}

// ResetOneEnd is ResetConns for the ends on told alone, which leaves the other ends half open.
// A handshake in progress fails at both ends, as the other would repeat its part and so learn of it.
func (n *Net) ResetOneEnd(told, unaware *Node) {
	n.recordLink(trace.ResetConns, told, unaware)
	for _, s := range streamsBetween(told, unaware) {
		switch {
		case !s.established || !s.peer.established:
			s.resetBothEnds()
		case s.from == told && !s.reset:
			s.fail(syscall.ECONNRESET)
			s.updatePeerTimeout()
			if !s.peer.closed && !s.peer.reset {
				s.peer.advise(adviceHalfOpen)
			}
		}
	}
}

// streamsBetween returns the ends of the streams between two different nodes. It
// makes a copy, since failing a stream takes it off its node's list.
func streamsBetween(a, b *Node) []*stream {
	return slices.DeleteFunc(slices.AppendSeq(slices.Collect(a.streams.All()), b.streams.All()), func(s *stream) bool {
		return s.peer == nil || s.from == s.to || s.to != a && s.to != b
	})
}

func (s *stream) resetBothEnds() {
	for _, end := range []*stream{s, s.peer} {
		if !end.reset {
			end.fail(syscall.ECONNRESET)
		}
		end.clearWire() // of one that was reset before, and is still sending
		end.retireIfDone()
	}
}
