// Package inflight counts the traffic that is on its way between the sockets of
// one loop, and keeps a fake clock from jumping over it.
//
// The clock is held while a connect, bytes, an EOF or a datagram are in flight to
// a socket that is being watched for them. Other traffic cannot be seen to arrive, so
// before a jump that follows any, the loopback queue is left to empty. Unix sockets and pipes are not
// counted, because the kernel delivers their data within the call that sends it.
package inflight

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// Traffic that has not arrived after this much real time is assumed to be lost,
// so that a dropped datagram or SYN cannot hold the clock for ever.
const (
	streamLossTimeout   = 5 * time.Second
	datagramLossTimeout = 250 * time.Millisecond
)

// settleHops covers a segment, the acknowledgement or reset that answers it, and what that releases.
const settleHops = 3

// A tracker is a Stack that counts what its TCP and UDP sockets send to each other.
type tracker struct {
	sock.Stack
	*ledger
}

// A ledger holds those counts. A loop shares one with its guests, since it moves the clock for them all.
type ledger struct {
	loop       *loop.Loop
	listeners  map[uint16][]*countedListener // by local port
	udpSockets map[uint16][]*datagramCounter // by local port
	unaccepted map[route]*countedStream      // dialled to one of the listeners, and not yet accepted

	grace         *env.GraceMeter // is told which sockets have no peer outside the loop
	unixListeners map[string]bool // the names that the loop has listened on

	holds      map[*clockHold]struct{} // the active ones
	progressed bool                    // a hold was taken or renewed since the last call of inTransit
	unsettled  bool                    // a socket has been used since the loopback queue was last left to empty
	quietSince time.Duration           // when inTransit last saw progress, in real time
}

// A route identifies a connection by the address of its dialling end and the port that was dialled.
type route struct {
	from netip.AddrPort
	to   uint16
}

// A clockHold is active while one socket waits for something that was sent to it.
type clockHold struct {
	active      bool
	lossTimeout time.Duration
	assumeLost  func() // forgets the traffic, which releases the hold
}

// Count wraps stack so that l's fake clock can jump with no grace period.
// If l runs on real time, it returns stack itself.
func Count(l *loop.Loop, stack sock.Stack) sock.Stack {
	inner := *loop.Local[env.Loop](l, nil)
	if !inner.SkipsIdleTime() {
		return stack
	}
	if host, ok := inner.Config().Host.(*loop.Loop); ok {
		l = host
	}
	return &tracker{stack, loop.Local(l, newLedger)}
}

func newLedger(l *loop.Loop) *ledger {
	t := &ledger{
		loop:       l,
		listeners:  map[uint16][]*countedListener{},
		udpSockets: map[uint16][]*datagramCounter{},
		unaccepted: map[route]*countedStream{},
		holds:      map[*clockHold]struct{}{},

		grace:         (*loop.Local[env.Loop](l, nil)).Config().Grace,
		unixListeners: map[string]bool{},
	}
	l.AddTransitCheck("loopnet: traffic between the loop's own sockets", t.inTransit)
	return t
}

func (t *ledger) setHold(h *clockHold, active bool) {
	switch {
	case active:
		t.holds[h], t.progressed = struct{}{}, true
	case h.active:
		delete(t.holds, h)
	}
	h.active = active
	t.noteTraffic()
}

// noteTraffic makes sure that settle is called before the clock moves. A bubble's clock can
// move with no call of inTransit, while no socket is watched, so there it is called in this turn.
func (t *ledger) noteTraffic() {
	if !kernel.LoopbackIsQueued() || t.unsettled {
		return
	}
	t.unsettled = true
	if realtime.InBubble() {
		t.loop.CallSoon(t.settle)
	}
}

// settle lets the loopback queue empty, if anything may be in it.
func (t *ledger) settle() {
	if t.unsettled {
		t.unsettled = false
		kernel.AwaitLoopback(settleHops)
	}
}

// inTransit reports whether the clock must stand still. It releases the holds whose traffic is overdue.
func (t *ledger) inTransit() bool {
	if len(t.holds) == 0 {
		t.settle() // the loop polls once more before it jumps
		return false
	}
	if t.progressed {
		t.progressed, t.quietSince = false, realtime.Now()
		return true
	}
	quiet := realtime.Now() - t.quietSince
	for h := range t.holds {
		if quiet > h.lossTimeout {
			h.assumeLost()
		}
	}
	return true // even if no hold is left, so that the loop polls once more before it jumps
}

func (t *tracker) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	s, err := t.Stack.Dial(network, remote, opts)
	if err != nil {
		return nil, err
	}
	switch remote.(type) {
	case *net.TCPAddr:
		return t.countDialled(s), nil
	case *net.UDPAddr:
		return &countedMessages{s, t.newDatagramCounter(s, sock.AddrPort(remote))}, nil
	default:
		if t.unixListeners[remote.String()] {
			t.grace.AddOwnSockets(2) // this end, and the one that will be accepted
		}
		return s, nil
	}
}

func (t *tracker) Attach(s sock.Stream) {
	switch counted := s.(type) {
	case *countedStream:
		s = counted.Stream
	case *countedMessages:
		s = counted.Stream
	}
	t.Stack.Attach(s)
}

func (s *countedStream) Detach() {
	s.want = 0
	s.updateHolds()
	s.Stream.Detach()
}

func (m *countedMessages) Detach() {
	_ = m.Want(0) // for the count; if the poller refuses, Detach deals with that
	m.Stream.Detach()
}

// reaches reports whether a socket that is bound to bound receives what this host
// sends with the given source and destination addresses.
func reaches(from, to, bound netip.Addr) bool {
	if !bound.IsUnspecified() {
		return to == bound || to.IsUnspecified() && bound.IsLoopback() && to.Is4() == bound.Is4()
	}
	return sock.SameHost(from, to) && (bound.Is6() || to.Is4())
}

// remove takes item out of a table that is indexed by port.
func remove[T comparable](table map[uint16][]T, port uint16, item T) {
	table[port] = slices.DeleteFunc(table[port], func(other T) bool { return other == item })
	if len(table[port]) == 0 {
		delete(table, port)
	}
}
