package inflight

import (
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

// An end is a TCP stream in a ledger.
type end struct {
	sock.Stream
	ledger   *ledger
	peer     *end             // nil unless it is on this loop, and accepted
	listener *countedListener // which has yet to accept it
	waiting  expectation
	want     poller.Interest

	written, read int64
	connecting    bool
	sentEOF       bool
	sawEnd        bool // has read an EOF or an error
	closed        bool
}

func (g *ledger) newEnd(s sock.Stream) *end {
	e := &end{Stream: s, ledger: g}
	e.waiting = expectation{patience: streamPatience, writeOff: func() {
		e.connecting, e.peer = false, nil
		e.reckon()
	}}
	return e
}

func (g *ledger) countDialled(s sock.Stream) sock.Stream {
	from, to := sock.AddrPort(s.LocalAddr()), sock.AddrPort(s.RemoteAddr())
	e := g.newEnd(s)
	e.connecting = isLocal(from.Addr(), to.Addr())
	for _, ln := range g.listeners[to.Port()] {
		if reaches(from.Addr(), to.Addr(), sock.AddrPort(ln.LocalAddr()).Addr()) {
			e.connecting = true
			g.dialled[e.route()] = e
			if !ln.shared {
				e.listener = ln
			}
		}
	}
	if e.listener != nil {
		e.listener.coming[e] = struct{}{}
		e.listener.reckon()
	}
	return e
}

func (e *end) route() route {
	return route{sock.AddrPort(e.LocalAddr()), sock.AddrPort(e.RemoteAddr()).Port()}
}

// leaveBacklog stops expecting that e will be accepted.
func (e *end) leaveBacklog() {
	if e.ledger.dialled[e.route()] == e {
		delete(e.ledger.dialled, e.route())
	}
	if ln := e.listener; ln != nil {
		e.listener = nil
		delete(ln.coming, e)
		ln.reckon()
	}
}

// reckon updates what both ends of the connection are waiting for.
func (e *end) reckon() {
	e.ledger.expect(&e.waiting, e.expects())
	if e.peer != nil {
		e.ledger.expect(&e.peer.waiting, e.peer.expects())
	}
}

func (e *end) expects() bool {
	p := e.peer
	switch {
	case e.closed || e.want == 0:
		return false
	case e.connecting:
		return true
	case p == nil:
		return false
	}
	input := !e.sawEnd && (p.written > e.read || p.sentEOF)
	room := p.read == e.written || p.closed // so an acknowledgement or a reset is coming
	return e.want&poller.Read != 0 && input || e.want&poller.Write != 0 && room
}

func (e *end) Want(want poller.Interest) error {
	e.want = want
	e.reckon()
	return e.Stream.Want(want)
}

func (e *end) Connected() error {
	err := e.Stream.Connected()
	if err != syscall.EAGAIN {
		if e.connecting = false; err != nil {
			e.leaveBacklog()
		}
		e.reckon()
	}
	return err
}

func (e *end) Read(p []byte) (int, error) {
	n, err := e.Stream.Read(p)
	e.read += int64(n)
	e.sawEnd = e.sawEnd || err != nil && err != syscall.EAGAIN && err != syscall.EINTR
	e.reckon()
	return n, err
}

func (e *end) Write(p []byte) (int, error) {
	n, err := e.Stream.Write(p)
	e.written += int64(n)
	e.reckon()
	return n, err
}

func (e *end) CloseWrite() error {
	e.sentEOF = true
	e.reckon()
	return e.Stream.CloseWrite()
}

// Delivered need not wait for an acknowledgement of what the peer has read.
func (e *end) Delivered() bool {
	return e.peer != nil && e.peer.read == e.written || e.Stream.Delivered()
}

func (e *end) Close() error {
	e.noteClosed()
	return e.Stream.Close()
}

func (e *end) Abort() error {
	e.leaveBacklog() // some systems drop a reset connection from the backlog
	e.noteClosed()
	return e.Stream.Abort()
}

func (e *end) noteClosed() {
	if e.connecting || e.listener == nil {
		e.leaveBacklog()
	}
	e.closed, e.sentEOF = true, true
	e.reckon()
}

// A countedListener is a TCP listener in a ledger.
type countedListener struct {
	sock.Listener
	ledger  *ledger
	shared  bool // SO_REUSEPORT, so a connection may go elsewhere
	wanted  bool
	coming  map[*end]struct{}
	waiting expectation
}

func (g *ledger) Listen(network, address string, opts sock.Options) (sock.Listener, error) {
	ln, err := g.Stack.Listen(network, address, opts)
	if err != nil {
		return nil, err
	}
	return g.countListener(ln, opts.ReusePort), nil
}

func (g *ledger) AdoptListener(f *os.File) (sock.Listener, error) {
	ln, err := g.Stack.AdoptListener(f)
	if err != nil {
		return nil, err
	}
	return g.countListener(ln, true), nil // another process may accept from it too
}

func (g *ledger) countListener(inner sock.Listener, shared bool) sock.Listener {
	addr := sock.AddrPort(inner.LocalAddr())
	if !addr.IsValid() {
		return inner
	}
	ln := &countedListener{Listener: inner, ledger: g, shared: shared, coming: map[*end]struct{}{}}
	ln.waiting = expectation{patience: streamPatience, writeOff: ln.forgetComing}
	g.listeners[addr.Port()] = append(g.listeners[addr.Port()], ln)
	return ln
}

func (ln *countedListener) reckon() { ln.ledger.expect(&ln.waiting, ln.wanted && len(ln.coming) > 0) }

func (ln *countedListener) forgetComing() {
	for e := range ln.coming {
		e.leaveBacklog()
	}
}

func (ln *countedListener) Want(want poller.Interest) error {
	ln.wanted = want != 0
	ln.reckon()
	return ln.Listener.Want(want)
}

func (ln *countedListener) Accept() (sock.Stream, error) {
	s, err := ln.Listener.Accept()
	if err != nil {
		return nil, err
	}
	dialler := ln.ledger.dialled[route{sock.AddrPort(s.RemoteAddr()), sock.AddrPort(s.LocalAddr()).Port()}]
	if dialler == nil {
		return s, nil
	}
	dialler.leaveBacklog()
	e := ln.ledger.newEnd(s)
	e.peer, dialler.peer = dialler, e
	e.reckon()
	return e, nil
}

func (ln *countedListener) Close() error {
	for e := range ln.coming { // the kernel resets them
		e.leaveBacklog()
		e.peer = &end{closed: true, sentEOF: true}
		e.reckon()
	}
	remove(ln.ledger.listeners, sock.AddrPort(ln.LocalAddr()).Port(), ln)
	return ln.Listener.Close()
}
