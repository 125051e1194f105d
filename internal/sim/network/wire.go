package network

import (
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// What is lost is sent again, after a time that doubles between these.
const (
	minRetransmit = 200 * time.Millisecond
	maxRetransmit = 16 * minRetransmit
)

// A wire holds the segments that a stream has sent and its peer has not received.
// They arrive in order, so only the first is on the agenda.
type wire struct {
	segments container.Queue[*message]
	next     agenda.Entry
	backoff  time.Duration            // not zero after a loss
	heldIn   *container.List[*stream] // while a partition or a crash is in the way
	hold     container.Node[*stream]
}

// stuck reports whether the segments will arrive only if they are sent again.
func (w *wire) stuck() bool { return w.heldIn != nil || w.backoff > 0 }

func (s *stream) send(kind trace.Message, data []byte) {
	n := s.net()
	m := n.newMessage(&s.route, kind, data)
	m.due = n.arrival(&s.route)
	if s.wire.segments.Push(m); s.wire.segments.Len() == 1 {
		n.agenda.Set(&s.wire.next, m.due)
	}
	if !s.listed {
		s.listed = true
		s.from.streams.Push(&s.entry, s)
	}
}

// transmit delivers the segments that are due. They share one fate, as a retransmission's would.
func (s *stream) transmit() {
	n, w := s.net(), &s.wire
	if cause := n.obstacle(&s.route); cause != trace.NoCause {
		s.delay(cause)
		return
	}
	for w.segments.Len() > 0 {
		m := *w.segments.At(0)
		if m.due > n.agenda.Now() {
			n.agenda.Set(&w.next, m.due)
			return
		}
		if s.findsBacklogFull(m) {
			s.delay(trace.BufferFull)
			return
		}
		w.backoff = 0
		n.record(trace.Arrive, w.segments.Pop(), trace.NoCause)
		if m.kind == trace.Syn {
			n.recycle(m)
			s.answer()
		} else {
			s.peer.receive(m)
		}
	}
	s.retireIfDone()
}

func (s *stream) delay(cause trace.Cause) {
	n, w := s.net(), &s.wire
	first := *w.segments.At(0)
	if s.from.stack == nil { // nobody is there to send it again
		n.record(trace.Drop, first, cause)
		s.clearWire()
		return
	}
	n.record(trace.Delay, first, cause)
	switch cause {
	case trace.Partitioned:
		w.heldIn = &n.link(s.from, s.to).held
	case trace.HostDown:
		w.heldIn = &s.to.held
	default:
		w.backoff = min(max(minRetransmit, 2*w.backoff), maxRetransmit)
		n.agenda.Set(&w.next, n.agenda.After(w.backoff))
		return
	}
	w.heldIn.Push(&w.hold, s)
}

// release has the held streams send again.
func release(held *container.List[*stream]) {
	for s := range held.All() {
		s.wire.unhold()
		s.net().agenda.Set(&s.wire.next, s.net().arrival(&s.route))
	}
}

func (w *wire) unhold() {
	if w.heldIn != nil {
		w.heldIn.Remove(&w.hold)
		w.heldIn = nil
	}
}

func (s *stream) clearWire() {
	w := &s.wire
	w.unhold()
	w.segments, w.backoff = container.Queue[*message]{}, 0
	s.net().agenda.Cancel(&w.next)
}

// retireIfDone has the node forget a stream that owes its peer nothing, not even a reset after a crash.
func (s *stream) retireIfDone() {
	if s.listed && (s.closed || s.reset) && s.wire.segments.Len() == 0 && s.from.stack != nil {
		s.listed = false
		s.from.streams.Remove(&s.entry)
	}
}
