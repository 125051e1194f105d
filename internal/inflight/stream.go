package inflight

import (
	"errors"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

// A countedStream is one side of a TCP connection.
type countedStream struct {
	sock.Stream
	tracker  *tracker
	peer     *countedStream   // nil unless the other side is on this loop and the connection has been accepted
	listener *countedListener // the listener that is going to accept it, if that is known
	hold     clockHold
	want     poller.Interest

	written, read int64
	connecting    bool // a connect to this host is in progress
	sentEOF       bool
	sawEnd        bool // has read an EOF or an error
	closed        bool
	own           bool // it is known to have no peer outside the loop
}

func (t *tracker) newStream(inner sock.Stream) *countedStream {
	s := &countedStream{Stream: inner, tracker: t}
	s.hold = clockHold{lossTimeout: streamLossTimeout, assumeLost: func() {
		s.connecting, s.peer = false, nil
		s.updateHolds()
	}}
	return s
}

func (t *tracker) countDialled(inner sock.Stream) sock.Stream {
	from, to := sock.AddrPort(inner.LocalAddr()), sock.AddrPort(inner.RemoteAddr())
	s := t.newStream(inner)
	s.connecting = sock.SameHost(from.Addr(), to.Addr())
	for _, ln := range t.listeners[to.Port()] {
		if reaches(from.Addr(), to.Addr(), sock.AddrPort(ln.LocalAddr()).Addr()) {
			s.connecting = true
			t.unaccepted[s.route()] = s
			if !ln.shared {
				s.listener = ln
			}
		}
	}
	if t.unaccepted[s.route()] == s {
		s.noteOwn()
	}
	if s.listener != nil {
		s.listener.backlog[s] = struct{}{}
		s.listener.updateHold()
	}
	return s
}

func (s *countedStream) noteOwn() {
	if !s.own {
		s.own = true
		s.tracker.grace.AddOwnSockets(1)
	}
}

func (s *countedStream) route() route {
	return route{sock.AddrPort(s.LocalAddr()), sock.AddrPort(s.RemoteAddr()).Port()}
}

// leaveBacklog stops expecting that s will be accepted.
func (s *countedStream) leaveBacklog() {
	if s.tracker.unaccepted[s.route()] == s {
		delete(s.tracker.unaccepted, s.route())
	}
	if ln := s.listener; ln != nil {
		s.listener = nil
		delete(ln.backlog, s)
		ln.updateHold()
	}
}

// updateHolds must follow every change that affects what either side is waiting for.
func (s *countedStream) updateHolds() {
	s.tracker.setHold(&s.hold, s.awaitsTraffic())
	if s.peer != nil {
		s.tracker.setHold(&s.peer.hold, s.peer.awaitsTraffic())
	}
}

// awaitsTraffic reports whether an event that s is watched for is on its way.
func (s *countedStream) awaitsTraffic() bool {
	peer := s.peer
	switch {
	case s.closed || s.want == 0:
		return false
	case s.connecting:
		return true
	case peer == nil:
		return false
	}
	input := !s.sawEnd && (peer.written > s.read || peer.sentEOF)
	room := peer.read == s.written || peer.closed // an acknowledgement or a reset will make s writable
	return s.want&poller.Read != 0 && input || s.want&poller.Write != 0 && room
}

func (s *countedStream) Want(want poller.Interest) error {
	s.want = want
	s.updateHolds()
	return s.Stream.Want(want)
}

func (s *countedStream) Connected() error {
	err := s.Stream.Connected()
	if err != syscall.EAGAIN {
		s.connecting = false
		if err != nil {
			s.noteOwn()
			s.leaveBacklog()
		}
		s.updateHolds()
	}
	return err
}

func (s *countedStream) Read(p []byte) (int, error) { return s.countRead(s.Stream.Read(p)) }

func (s *countedStream) countRead(n int, err error) (int, error) {
	s.read += int64(n)
	s.sawEnd = s.sawEnd || err != nil && err != syscall.EAGAIN && err != syscall.EINTR
	s.updateHolds()
	return n, err
}

func (s *countedStream) Write(p []byte) (int, error) { return s.countWrite(s.Stream.Write(p)) }

func (s *countedStream) countWrite(n int, err error) (int, error) {
	s.written += int64(n)
	s.updateHolds()
	return n, err
}

func (s *countedStream) CloseWrite() error {
	s.sentEOF = true
	s.updateHolds()
	return s.Stream.CloseWrite()
}

// Delivered asks the peer's socket first. The kernel may delay its acknowledgement
// by some real milliseconds, in which a fake clock could jump by any amount.
func (s *countedStream) Delivered() bool {
	return s.peer != nil && s.peer.arrived() == s.written || s.Stream.Delivered()
}

// arrived returns how many bytes are known to have reached s, whether it has read them or not.
func (s *countedStream) arrived() int64 {
	if s.closed {
		return s.read
	}
	return s.read + int64(s.Queued().Unread)
}

func (s *countedStream) Close() error {
	s.noteClosed()
	return s.Stream.Close()
}

func (s *countedStream) Abort() error {
	s.leaveBacklog() // some systems drop a reset connection from the backlog
	s.noteClosed()
	return s.Stream.Abort()
}

func (s *countedStream) noteClosed() {
	if s.connecting || s.listener == nil {
		s.leaveBacklog()
	}
	s.closed, s.sentEOF = true, true
	s.updateHolds()
}

// A countedListener is a TCP listener.
type countedListener struct {
	sock.Listener
	tracker *tracker
	shared  bool                        // another listener or process may get its connections
	wanted  bool                        // it is watched for connections
	backlog map[*countedStream]struct{} // dialled to it, and not yet accepted
	hold    clockHold
}

func (t *tracker) Listen(network, address string, opts sock.Options) (sock.Listener, error) {
	ln, err := t.Stack.Listen(network, address, opts)
	if err != nil {
		return nil, err
	}
	return t.countListener(ln, opts.ReusePort), nil
}

func (t *tracker) AdoptListener(f *os.File) (sock.Listener, error) {
	ln, err := t.Stack.AdoptListener(f)
	if err != nil {
		return nil, err
	}
	return t.countListener(ln, true), nil // another process may accept from it too
}

func (t *tracker) countListener(inner sock.Listener, shared bool) sock.Listener {
	t.grace.AddOwnSockets(1)
	addr := sock.AddrPort(inner.LocalAddr())
	if !addr.IsValid() {
		if t.grace != nil {
			t.unixListeners[inner.LocalAddr().String()] = true
		}
		return inner
	}
	ln := &countedListener{Listener: inner, tracker: t, shared: shared, backlog: map[*countedStream]struct{}{}}
	ln.hold = clockHold{lossTimeout: streamLossTimeout, assumeLost: ln.forgetBacklog}
	t.listeners[addr.Port()] = append(t.listeners[addr.Port()], ln)
	return ln
}

func (ln *countedListener) updateHold() {
	ln.tracker.setHold(&ln.hold, ln.wanted && len(ln.backlog) > 0)
}

func (ln *countedListener) forgetBacklog() {
	for s := range ln.backlog {
		s.leaveBacklog()
	}
}

func (ln *countedListener) Want(want poller.Interest) error {
	ln.wanted = want != 0
	ln.updateHold()
	return ln.Listener.Want(want)
}

func (ln *countedListener) Accept() (sock.Stream, error) {
	inner, err := ln.Listener.Accept()
	if err != nil {
		return nil, err
	}
	dialler := ln.tracker.unaccepted[route{sock.AddrPort(inner.RemoteAddr()), sock.AddrPort(inner.LocalAddr()).Port()}]
	if dialler == nil {
		return inner, nil
	}
	dialler.leaveBacklog()
	s := ln.tracker.newStream(inner)
	s.peer, dialler.peer = dialler, s
	s.noteOwn()
	s.updateHolds()
	return s, nil
}

func (ln *countedListener) File() (*os.File, error) {
	f, err := ln.Listener.File()
	if err == nil {
		ln.shared = true
		for s := range ln.backlog { // it stays unaccepted, so its traffic is counted if this loop does get it
			s.listener = nil
		}
		clear(ln.backlog)
		ln.updateHold()
	}
	return f, err
}

func (ln *countedListener) Close() error {
	for s := range ln.backlog { // the kernel resets them
		s.leaveBacklog()
		s.peer = &countedStream{closed: true, sentEOF: true}
		s.updateHolds()
	}
	remove(ln.tracker.listeners, sock.AddrPort(ln.LocalAddr()).Port(), ln)
	return ln.Listener.Close()
}

// The tracker wraps the kernel's streams, so it passes on what they can do, and counts the bytes.

func (s *countedStream) Descriptor() int   { return s.Stream.(sock.Native).Descriptor() }
func (m *countedMessages) Descriptor() int { return m.Stream.(sock.Native).Descriptor() }

func (s *countedStream) SpliceTo(pipe, limit int) (int, error) {
	n, err := s.Stream.(sock.Splicer).SpliceTo(pipe, limit)
	if err == errors.ErrUnsupported {
		return n, err
	}
	return s.countRead(n, err)
}

func (s *countedStream) SpliceFrom(pipe, size int) (int, error) {
	return s.countWrite(s.Stream.(sock.Splicer).SpliceFrom(pipe, size))
}

func (s *countedStream) SendFile(file, size int) (int, error) {
	return s.countWrite(s.Stream.(sock.Splicer).SendFile(file, size))
}
