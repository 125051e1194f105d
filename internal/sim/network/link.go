package network

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/seeded"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A link is one direction between two nodes, or a node's loopback. Its draws depend
// on the seed, the two nodes and the time, and not on any earlier traffic.
type link struct {
	from, to *Node

	latency  *Span // nil for the Net's
	cut      bool
	overlays []*Overlay
	blocked  container.List[*stream] // streams that wait for the link to heal
	senders  container.List[*stream] // those of from.streams that send on it

	source seeded.Timed
	rng    rand.Rand // on source; both are values so that a message touches one object
}

// An Overlay is a fault that adds to a link's own settings, and leaves them as they were.
type Overlay struct {
	Cut               bool
	Loss, Duplication float64
	// Delay is added to the latency, but less of it if it would reach past DelayEnd.
	Delay    Span
	DelayEnd time.Duration
}

// AddOverlay applies o to one direction. It must not change until it is removed.
func (n *Net) AddOverlay(from, to *Node, o *Overlay) {
	from.linkTo(to).change(func(l *link) { l.overlays = append(l.overlays, o) })
}

// RemoveOverlay undoes AddOverlay.
func (n *Net) RemoveOverlay(from, to *Node, o *Overlay) {
	from.linkTo(to).change(func(l *link) {
		l.overlays = slices.DeleteFunc(l.overlays, func(other *Overlay) bool { return other == o })
	})
}

func (n *Node) linkTo(to *Node) *link {
	l := n.links[to.ID]
	if l == nil {
		key := n.net.key.Child(uint64(n.ID)).Child(uint64(to.ID))
		l = &link{from: n, to: to, source: *key.Timed(n.net.agenda)}
		l.rng = *rand.New(&l.source)
		n.links[to.ID] = l
	}
	return l
}

// change calls edit, and then deals with the link having been cut or healed by it.
func (l *link) change(edit func(*link)) {
	wasCut := l.isCut()
	edit(l)
	switch n := l.from.net; {
	case l.isCut() == wasCut:
		return
	case wasCut:
		n.recordLink(trace.Heal, l.from, l.to)
		retransmit(&l.blocked)
	default:
		n.recordLink(trace.Partition, l.from, l.to)
	}
	l.updateTimeouts()
	l.to.linkTo(l.from).updateTimeouts()
}

func (l *link) isCut() bool {
	for _, o := range l.overlays {
		if o.Cut {
			return true
		}
	}
	return l.cut
}

// arrivalRange returns the earliest and latest times at which a message that is sent now may arrive.
func (l *link) arrivalRange() Span {
	n := l.from.net
	latency := n.Latency
	if l.latency != nil {
		latency = *l.latency
	}
	arrival := Span{n.agenda.After(latency.Min), n.agenda.After(latency.Max)}
	for _, o := range l.overlays {
		left := max(o.DelayEnd-n.agenda.Now(), 0)
		arrival.Min += min(o.Delay.Min, left, agenda.Never-arrival.Min)
		arrival.Max += min(o.Delay.Max, left, agenda.Never-arrival.Max)
	}
	return arrival
}

// drawArrival returns the time at which a message that is sent now arrives.
//
// A busy machine finds input from several peers in one poll, which independent
// draws of nanoseconds would never give. So half of the messages arrive together
// with the last one that was sent to their node, if their latency allows it.
func (l *link) drawArrival() time.Duration {
	if l.from == l.to {
		return l.from.net.agenda.Now()
	}
	arrival := l.arrivalRange()
	own, join := arrival.Draw(&l.rng), l.source.Uint64()&1 == 0
	if latest := l.to.latestArrival; !join || latest < arrival.Min || latest > arrival.Max {
		l.to.latestArrival = own
	}
	return l.to.latestArrival
}

// drawFailure returns what keeps a message that is due from arriving, or NoCause.
func (l *link) drawFailure() trace.Cause {
	loss := l.from.net.loss
	for _, o := range l.overlays {
		loss += (1 - loss) * o.Loss
	}
	switch {
	case l.isCut():
		return trace.Partitioned
	case l.to.stack == nil:
		return trace.HostDown
	case l.drawFault(loss):
		return trace.Lost
	default:
		return trace.NoCause
	}
}

// drawDuplicate reports whether a datagram is sent twice.
func (l *link) drawDuplicate() bool {
	p := l.from.net.Duplication
	for _, o := range l.overlays {
		p += (1 - p) * o.Duplication
	}
	return l.drawFault(p)
}

// drawFault returns true with probability p, and never for a loopback.
func (l *link) drawFault(p float64) bool { return p > 0 && l.from != l.to && l.rng.Float64() < p }
