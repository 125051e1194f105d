// Package network is a seeded network of simulated sockets. It is a world's side of package sock.
//
// A Net holds Nodes and the links between them. Each boot of a node has a Stack of its own.
package network

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/seeded"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A Net carries messages between nodes.
type Net struct {
	// These apply between two different nodes, and may change at any time.
	Latency     Span
	Duplication float64

	// OnSend, if it is not nil, is called when a program has sent bytes to another node.
	OnSend func(from, to *Node)

	loss     float64
	timeouts bool

	agenda *agenda.Agenda
	log    *trace.Log
	key    seeded.Key
	nodes  []*Node
	names  map[string]*Node
	spare  []*message
	lastID uint64
}

// A Span is a range of durations, which includes both ends.
type Span struct{ Min, Max time.Duration }

// Draw returns a uniformly distributed duration from the range.
func (s Span) Draw(r *rand.Rand) time.Duration {
	return s.Min + time.Duration(r.Uint64N(uint64(s.Max-s.Min)+1))
}

// New returns a network with no nodes, latency or faults. All its draws derive from key.
func New(a *agenda.Agenda, log *trace.Log, key seeded.Key) *Net {
	return &Net{agenda: a, log: log, key: key, names: map[string]*Node{}}
}

// SetLatency gives one direction a latency of its own.
func (n *Net) SetLatency(from, to *Node, latency Span) { from.linkTo(to).latency = &latency }

// SetLoss sets the probability that a message between two different nodes is lost.
func (n *Net) SetLoss(p float64) {
	if n.loss = p; n.timeouts {
		n.updateAllTimeouts()
	}
}

// Cut stops all that travels from one node to another.
func (n *Net) Cut(from, to *Node) { from.linkTo(to).change(func(l *link) { l.cut = true }) }

// Heal undoes Cut.
func (n *Net) Heal(from, to *Node) { from.linkTo(to).change(func(l *link) { l.cut = false }) }

func (n *Net) recordLink(kind trace.Kind, from, to *Node) {
	n.log.Record(&trace.Event{At: n.agenda.Now(), Kind: kind, From: from.ID, To: to.ID})
}

func (n *Net) noteSend(r *route) {
	if n.OnSend != nil && r.from != r.to {
		n.OnSend(r.from, r.to)
	}
}

// A route is where a message comes from and goes to. A Unix socket's has no addresses.
type route struct {
	*link
	src, dst netip.AddrPort
}

func (r *route) reverse() route { return route{r.to.linkTo(r.from), r.dst, r.src} }
