// Package network is a seeded network of simulated sockets, which fills the seam of package sock.
//
// A Net holds Nodes and the links between them. Each boot of a node has a Stack of its own.
package network

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A Net carries messages between nodes.
type Net struct {
	// These apply between two different nodes, and may change at any time.
	Latency           Span
	Loss, Duplication float64

	agenda *agenda.Agenda
	log    *trace.Log
	rand   *rand.Rand
	nodes  []*Node
	names  map[string]*Node
	links  map[uint64]*link // only those that were ever set apart
	spare  []*message
	lastID uint64
}

// A Span is a range of durations, with both ends in it.
type Span struct{ Min, Max time.Duration }

// Draw returns one of the durations, each as likely as the next.
func (s Span) Draw(r *rand.Rand) time.Duration {
	return s.Min + time.Duration(r.Uint64N(uint64(s.Max-s.Min)+1))
}

// A link is one direction between two nodes.
type link struct {
	latency *Span // nil for the Net's
	cut     bool
	held    container.List[*stream] // until it heals
}

// New returns a network with no nodes, latency or faults.
func New(a *agenda.Agenda, log *trace.Log, r *rand.Rand) *Net {
	return &Net{agenda: a, log: log, rand: r, names: map[string]*Node{}, links: map[uint64]*link{}}
}

// SetLatency gives one direction a latency of its own.
func (n *Net) SetLatency(from, to *Node, latency Span) { n.link(from, to).latency = &latency }

// Cut stops all that travels from one node to another.
func (n *Net) Cut(from, to *Node) {
	if l := n.link(from, to); !l.cut {
		l.cut = true
		n.recordLink(trace.Partition, from, to)
	}
}

// Heal undoes Cut.
func (n *Net) Heal(from, to *Node) {
	if l := n.link(from, to); l.cut {
		l.cut = false
		n.recordLink(trace.Heal, from, to)
		release(&l.held)
	}
}

func (n *Net) recordLink(kind trace.Kind, from, to *Node) {
	n.log.Record(&trace.Event{At: n.agenda.Now(), Kind: kind, From: from.ID, To: to.ID})
}

func linkKey(from, to *Node) uint64 { return uint64(from.ID)<<32 | uint64(to.ID) }

func (n *Net) link(from, to *Node) *link {
	key := linkKey(from, to)
	if n.links[key] == nil {
		n.links[key] = new(link)
	}
	return n.links[key]
}

func (n *Net) isCut(r *route) bool {
	l := n.links[linkKey(r.from, r.to)]
	return l != nil && l.cut
}

// arrival draws the time at which a message that is sent now arrives.
func (n *Net) arrival(r *route) time.Duration {
	if r.from == r.to {
		return n.agenda.Now()
	}
	latency := n.Latency
	if l := n.links[linkKey(r.from, r.to)]; l != nil && l.latency != nil {
		latency = *l.latency
	}
	return n.agenda.After(latency.Draw(n.rand))
}

// befalls draws whether a fault of probability p strikes a message.
func (n *Net) befalls(r *route, p float64) bool {
	return p > 0 && r.from != r.to && n.rand.Float64() < p
}

// obstacle returns what, if anything, keeps a message from arriving now.
func (n *Net) obstacle(r *route) trace.Cause {
	switch {
	case n.isCut(r):
		return trace.Partitioned
	case r.to.stack == nil:
		return trace.HostDown
	case n.befalls(r, n.Loss):
		return trace.Lost
	default:
		return trace.NoCause
	}
}

// A route is where a message comes from and goes to. A Unix socket's has no addresses.
type route struct {
	from, to *Node
	src, dst netip.AddrPort
}

func (r *route) reverse() route { return route{r.to, r.from, r.dst, r.src} }
