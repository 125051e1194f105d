// Package inflight counts the traffic that is on its way between the sockets of
// one loop, and keeps a fake clock from jumping over it.
package inflight

import (
	"net"
	"net/netip"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// What has not arrived after this long in real time is taken to be lost, so
// that a dropped datagram or SYN cannot hold the clock for ever.
const (
	streamPatience   = 5 * time.Second
	datagramPatience = 250 * time.Millisecond
)

// A ledger is a Stack that holds a fake clock while a connect, bytes, an EOF or
// a datagram are on their way between two of its own sockets, to one that wants
// them. Unix sockets and pipes need none of this: they deliver within the call.
type ledger struct {
	sock.Stack
	listeners map[uint16][]*countedListener // by port
	inboxes   map[uint16][]*mailbox         // likewise
	dialled   map[route]*end                // those not yet accepted

	expecting map[*expectation]struct{}
	changed   bool
	quietFrom time.Time
}

// A route names a connection by its dialling end's address and its target's port.
type route struct {
	from netip.AddrPort
	to   uint16
}

// An expectation says that one socket is waiting for something that was sent to it.
type expectation struct {
	active   bool
	patience time.Duration
	writeOff func()
}

// Count returns stack with the accounting that lets l's fake clock jump with no grace period.
// Real time needs none.
func Count(l *loop.Loop, stack sock.Stack) sock.Stack {
	if l.Clock() == nil {
		return stack
	}
	g := &ledger{
		Stack:     stack,
		listeners: map[uint16][]*countedListener{},
		inboxes:   map[uint16][]*mailbox{},
		dialled:   map[route]*end{},
		expecting: map[*expectation]struct{}{},
	}
	l.AddTransitCheck("loopnet: traffic between the loop's own sockets", g.inTransit)
	return g
}

func (g *ledger) expect(e *expectation, active bool) {
	switch {
	case active:
		g.expecting[e], g.changed = struct{}{}, true
	case e.active:
		delete(g.expecting, e)
	}
	e.active = active
}

func (g *ledger) inTransit() bool {
	if len(g.expecting) == 0 {
		return false
	}
	if g.changed {
		g.changed, g.quietFrom = false, time.Now()
		return true
	}
	quiet := time.Since(g.quietFrom)
	for e := range g.expecting {
		if quiet > e.patience {
			e.writeOff()
		}
	}
	return true // once more even so, for a last look at the sockets
}

func (g *ledger) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	s, err := g.Stack.Dial(network, remote, opts)
	if err != nil {
		return nil, err
	}
	switch remote.(type) {
	case *net.TCPAddr:
		return g.countDialled(s), nil
	case *net.UDPAddr:
		return &countedMessages{s, g.openMailbox(s, sock.AddrPort(remote))}, nil
	default:
		return s, nil
	}
}

// reaches reports whether what this host sends from one address to another arrives at a socket bound to bound.
func reaches(from, to, bound netip.Addr) bool {
	if !bound.IsUnspecified() {
		return to == bound || to.IsUnspecified() && bound.IsLoopback() && to.Is4() == bound.Is4()
	}
	return isLocal(from, to) && (bound.Is6() || to.Is4())
}

func isLocal(from, to netip.Addr) bool { return to.IsLoopback() || to.IsUnspecified() || to == from }

// remove takes item out of a table by port.
func remove[T comparable](table map[uint16][]T, port uint16, item T) {
	var kept []T
	for _, other := range table[port] {
		if other != item {
			kept = append(kept, other)
		}
	}
	if table[port] = kept; kept == nil {
		delete(table, port)
	}
}
