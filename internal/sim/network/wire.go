package network

import (
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

const (
	// A lost segment is retransmitted after a time that doubles between these two.
	minRetransmit = 200 * time.Millisecond
	maxRetransmit = 16 * minRetransmit
	// maxPiece is the most bytes of a write that travel as one segment.
	maxPiece = 16 << 10
)

// A wire holds the segments that a stream has sent and its peer has not received.
// They arrive in order, so only the first is on the agenda.
type wire struct {
	segments  container.Queue[*message]
	next      agenda.Entry
	backoff   time.Duration            // not zero after a loss
	heldIn    *container.List[*stream] // while a partition or the peer's crash blocks it
	heldNode  container.Node[*stream]  // in heldIn
	orphaned  bool                     // the sending socket is gone, so nothing is retransmitted
	answering bool                     // it ends with a reset that answers a segment, which the peer would repeat until one arrived
}

// awaitsRetransmission reports whether the segments will arrive only if they are sent again.
func (w *wire) awaitsRetransmission() bool { return w.heldIn != nil || w.backoff > 0 }

// sendPayload sends the bytes of one write. The sizes of a TLS handshake vary
// from run to run, so those are never split.
func (s *stream) sendPayload(p []byte) {
	size := maxPiece
	if s.payload == trace.Handshake || s.opaque {
		size = len(p)
	}
	for start := 0; start < len(p); start += size {
		s.send(s.payload, p[start:min(start+size, len(p))]).laterPiece = start > 0
	}
	s.net().noteSend(&s.route)
}

// send queues one segment, and returns it.
func (s *stream) send(kind trace.Message, data []byte) *message {
	n := s.net()
	m := n.newMessage(&s.route, kind, data)
	m.due, m.laterPiece = s.drawArrival(), false
	s.wire.segments.Push(m)
	if s.wire.segments.Len() == 1 {
		n.agenda.Set(&s.wire.next, m.due)
	}
	if !s.listed {
		s.listed = true
		s.from.streams.Push(&s.entry, s)
		s.senders.Push(&s.linkEntry, s)
	}
	s.updateRunningTimeout(false)
	return m
}

// transmit delivers the segments that are due. One draw of loss covers them all,
// as one retransmission would carry them all.
func (s *stream) transmit() {
	n, w := s.net(), &s.wire
	if cause := s.drawFailure(); cause != trace.NoCause {
		s.delay(cause)
		return
	}
	for now := n.agenda.Now(); w.segments.Len() > 0; {
		m := *w.segments.At(0)
		if m.due > now {
			n.agenda.Set(&w.next, m.due)
			return
		}
		if s.findsBacklogFull(m) {
			s.delay(trace.BufferFull)
			return
		}
		w.backoff = 0
		routine := s.peer != nil && s.peer.established && !s.reset
		n.record(trace.Arrive, w.segments.Pop(), trace.NoCause)
		if m.kind == trace.Syn {
			n.recycle(m)
			s.answerSyn()
		} else {
			s.peer.receive(m)
		}
		s.updateRunningTimeout(false)
		s.peer.timeout.lastHeard = now
		if routine {
			s.peer.updateRunningTimeout(true)
		} else {
			s.peer.updateTimeout(true)
		}
	}
	s.retireIfDone()
}

// delay handles segments that are due and cannot arrive. It arranges their
// retransmission, or drops those that nobody would retransmit.
func (s *stream) delay(cause trace.Cause) {
	n, w := s.net(), &s.wire
	if w.orphaned {
		s.dropUnsendable(cause)
	}
	if w.segments.Len() == 0 {
		s.retireIfDone()
		s.updatePeerTimeout()
		return
	}
	n.record(trace.Delay, *w.segments.At(0), cause)
	switch cause {
	case trace.Partitioned:
		w.holdIn(&s.blocked, s)
	case trace.HostDown:
		w.holdIn(&s.to.held, s)
	default:
		w.backoff = min(max(minRetransmit, 2*w.backoff), maxRetransmit)
		n.agenda.Set(&w.next, n.agenda.After(w.backoff))
	}
	s.updateTimeout(false)
}

// dropUnsendable drops the segments of an orphaned wire. While the node is up it keeps a
// reset that is an answer, as that stands for the answers to the peer's retransmissions.
func (s *stream) dropUnsendable(cause trace.Cause) {
	for segments := &s.wire.segments; segments.Len() > 0; {
		if (*segments.At(0)).kind == trace.Reset && s.wire.answering && s.from.stack != nil {
			return
		}
		s.net().drop(segments.Pop(), cause)
	}
}

// stopRetransmitting is called when an abort or a crash destroys the socket. Segments
// in flight still arrive if nothing stops them. The others are gone, and so is any
// FIN behind them, which would make the stream look complete.
func (s *stream) stopRetransmitting() {
	w := &s.wire
	w.orphaned = true
	if w.awaitsRetransmission() || s.isCut() {
		s.dropFrom(0)
	}
}

// dropLaterPieces is called in a crash, which may come before the machine has put
// all of a large write on the network. It draws whether it did, and at which piece.
func (s *stream) dropLaterPieces() {
	var later []int
	for i := range s.wire.segments.Len() {
		if (*s.wire.segments.At(i)).laterPiece {
			later = append(later, i)
		}
	}
	if r := s.from.rand; len(later) > 0 && r.IntN(2) == 0 {
		s.dropFrom(later[r.IntN(len(later))])
	}
}

// dropFrom drops the segment at index first, and all behind it.
func (s *stream) dropFrom(first int) {
	segments := &s.wire.segments
	for i := range segments.Len() {
		m := segments.Pop()
		if i < first {
			segments.Push(m)
		} else {
			s.net().drop(m, trace.SenderGone)
		}
	}
	if first == 0 {
		s.clearWire()
	}
}

// retransmit sends again the segments of the streams that were held in a list.
func retransmit(held *container.List[*stream]) {
	for s := range held.All() {
		s.wire.unhold()
		s.net().agenda.Set(&s.wire.next, s.drawArrival())
	}
}

func (w *wire) holdIn(held *container.List[*stream], s *stream) {
	w.heldIn = held
	held.Push(&w.heldNode, s)
}

func (w *wire) unhold() {
	if w.heldIn != nil {
		w.heldIn.Remove(&w.heldNode)
		w.heldIn = nil
	}
}

func (s *stream) clearWire() {
	w := &s.wire
	w.unhold()
	w.segments, w.backoff, w.answering = container.Queue[*message]{}, 0, false
	s.net().agenda.Cancel(&w.next)
	s.updateTimeout(false)
}

// retireIfDone removes a stream from its node's list once it has nothing more to
// send. While the node is down all stay, as Boot looks for dials among them.
func (s *stream) retireIfDone() {
	if s.listed && (s.closed || s.reset) && s.wire.segments.Len() == 0 && s.from.stack != nil {
		s.listed = false
		s.from.streams.Remove(&s.entry)
		s.senders.Remove(&s.linkEntry)
		s.updateTimeout(false)
	}
}
