package loopnet

import (
	"net"
	"slices"

	"github.com/tickloop/tickloop/internal/netview"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

func init() { netview.ForPools = netview.Pooling[*Conn, *Listener](pooling{}) }

// pooling implements netview.Pooling.
type pooling struct{}

// A spread is where a listener sends its connections while a pool takes them.
type spread struct {
	outlets []*outlet // without those whose loop has been found closing
	ended   func() bool
}

// An outlet is one loop of that pool.
type outlet struct {
	target netview.Target
	branch *branch
	fn     func(*Conn) // nil for ServeBranch
}

func (pooling) Spread(ln *Listener, targets []netview.Target, fns []func(*Conn), ended func() bool) {
	ln.origin.network.inner.MustBeOnLoop()
	s, f := &spread{ended: ended}, ln.ensureFamily()
	for i, target := range targets {
		o := &outlet{target: target, branch: f.branchOn(target)}
		if fns != nil {
			o.fn = fns[i]
		}
		s.outlets = append(s.outlets, o)
	}
	ln.OnAccept(s.sendSecured)
	ln.spread = s
}

// dropEndedSpread must come before ln hands out connections.
func (ln *Listener) dropEndedSpread() {
	if s := ln.spread; s != nil && (s.ended() || len(s.outlets) == 0) {
		ln.spread, ln.onAccept = nil, nil
	}
}

// emptiest returns the outlet that has fewest connections.
func (s *spread) emptiest() *outlet {
	best, least := s.outlets[0], s.outlets[0].branch.load.Load()
	for _, o := range s.outlets[1:] {
		if load := o.branch.load.Load(); load < least {
			best, least = o, load
		}
	}
	return best
}

// send gives a stream that has just been accepted to a loop. No Conn is made for it here.
func (s *spread) send(ln *Listener, stream sock.Stream) {
	stream.Detach()
	for len(s.outlets) > 0 {
		o := s.emptiest()
		o.branch.addConn()
		o.branch.arriving.Add(1)
		if o.target.Send(&newcomer{o, stream}) {
			return
		}
		o.branch.arriving.Add(-1)
		o.branch.removeConn()
		s.outlets = slices.DeleteFunc(s.outlets, func(other *outlet) bool { return other == o })
	}
	_ = stream.Close() // the descriptor is gone in any case
	ln.connReleased()
}

// sendSecured moves a connection whose handshake began before the pool took over.
func (s *spread) sendSecured(c *Conn) {
	o := s.emptiest()
	if c.phase != open {
		return
	}
	m := c.detach(o.target, o.handOut)
	m.awaited = true
	o.branch.arriving.Add(1)
	m.send()
}

// A newcomer is an accepted stream on its way to its first loop.
type newcomer struct {
	outlet *outlet
	stream sock.Stream
}

func (n *newcomer) Deliver() {
	b := n.outlet.branch
	if n.outlet.refuses() {
		n.Discard()
		return
	}
	defer b.noteArrival()
	b.open()
	b.origin.network.stack.Attach(n.stream)
	switch c, err := b.origin.newConn(n.stream); {
	case err != nil:
		b.origin.reportSoon(b.family.root.opError("accept", err))
		b.connEnded()
		b.connReleased()
	case b.origin.TLS != nil:
		n.outlet.takeOver()
		b.startHandshake(c)
	default:
		n.outlet.handOut(c)
	}
}

func (n *newcomer) Discard() {
	b := n.outlet.branch
	_ = n.stream.Close() // the descriptor is gone in any case
	b.connEnded()
	b.connReleased()
	b.noteArrival()
}

// taker returns the function that gets o's connections, or nil while ServeBranch is not running.
func (o *outlet) taker() func(*Conn) {
	if o.fn != nil {
		return o.fn
	}
	return o.branch.serve
}

// takeOver has that function get the branch's connections from now on.
func (o *outlet) takeOver() { o.branch.onAccept = o.taker() }

// refuses reports whether a connection that arrives now must be closed. Closing the listener spares one
// that needs no handshake, which a listener with no pool would have handed out as it accepted it.
func (o *outlet) refuses() bool {
	b := o.branch
	return b.family.closed.Load() || b.family.abandoned.Load() && (b.origin.TLS != nil || o.taker() == nil)
}

func (o *outlet) handOut(c *Conn) {
	b := o.branch
	if o.refuses() {
		c.beginClose(nil)
		return
	}
	o.takeOver()
	b.handshakes.done.Push(c)
	b.offerSecured()
}

func (b *branch) noteArrival() {
	if b.arriving.Add(-1) == 0 && b.family.sentLast.Load() {
		b.acceptors.wakeAll()
	}
}

func (pooling) AwaitLast(t *loop.Task, ln *Listener) error {
	for ln.err == nil || ln.handshakes.pending.Len() > 0 {
		if err := ln.acceptors.wait(t); err != nil {
			return ln.opError("accept", err)
		}
	}
	ln.offerSecured()
	f := ln.ensureFamily()
	f.raise(&f.sentLast, func(b *branch) { b.acceptors.wakeAll() })
	if ln.err != net.ErrClosed {
		return ln.opError("accept", ln.err)
	}
	return nil
}

func (pooling) ServeBranch(t *loop.Task, ln *Listener, on netview.Target, handle func(*loop.Task, *Conn) error) error {
	b := ln.family.Load().branchOn(on)
	b.open()
	return t.Group(func(g *loop.Group) error {
		b.serve = func(c *Conn) { c.serveIn(g, handle) }
		b.onAccept = b.serve
		defer func() { b.serve, b.onAccept = nil, nil }()
		b.offerSecured()
		for !b.family.sentLast.Load() || b.arriving.Load() > 0 || b.handshakes.pending.Len() > 0 {
			if err := b.acceptors.wait(t); err != nil {
				return err
			}
		}
		return nil
	})
}
