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
	segments container.Queue[*message]
	next     agenda.Entry
	backoff  time.Duration            // not zero after a loss
	heldIn   *container.List[*stream] // while a partition or the peer's crash blocks it
	heldNode container.Node[*stream]  // in heldIn
	orphaned bool                     // the sending socket is gone, so only a reset is still retransmitted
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
	}
	s.updateTimeout(false)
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
			s.answerSyn()
		} else {
			s.peer.receive(m)
		}
		s.updateTimeout(false)
		s.peer.updateTimeout(true)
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

// dropUnsendable drops the segments of an orphaned wire. It keeps a reset while the
// node is up, as that stands for the answer to whatever the peer sends next.
func (s *stream) dropUnsendable(cause trace.Cause) {
	for segments := &s.wire.segments; segments.Len() > 0; {
		if (*segments.At(0)).kind == trace.Reset && s.from.stack != nil {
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
	w.segments, w.backoff = container.Queue[*message]{}, 0
	s.net().agenda.Cancel(&w.next)
	s.updateTimeout(false)
}

// retireIfDone removes a stream from its node's list once it has nothing more to
// send. While the node is down all stay, as Boot must reset them.
func (s *stream) retireIfDone() {
	if s.listed && (s.closed || s.reset) && s.wire.segments.Len() == 0 && s.from.stack != nil {
		s.listed = false
		s.from.streams.Remove(&s.entry)
		s.updateTimeout(false)
	}
}

const (
	// keepAliveTimeout is package net's 15 s of idleness and nine probes 15 s apart.
	keepAliveTimeout = 150 * time.Second
	// retransmitTimeout is how long Linux retransmits with the default tcp_retries2.
	retransmitTimeout = 925 * time.Second
)

// A timeout ends an established stream whose peer cannot be reached. Probes are not
// simulated: the timer runs only while they would fail. So a healthy idle stream
// costs nothing, and does not hide a deadlock.
type timeout struct {
	entry  agenda.Entry
	length time.Duration // of the timer that is running; zero if none is
}

// SetTCPTimeouts turns the keep-alive and retransmission timeouts on or off, for open streams too.
func (n *Net) SetTCPTimeouts(on bool) {
	n.timeouts = on
	n.updateAllTimeouts()
}

func (n *Net) updateAllTimeouts() {
	for _, node := range n.nodes {
		for s := range node.streams.All() {
			s.updateTimeout(false)
		}
	}
}

// updateTimeouts must be called when a link from or to n is cut or healed.
func (n *Node) updateTimeouts() {
	if n.net.timeouts {
		for s := range n.streams.All() {
			s.updateTimeout(false)
		}
	}
}

// updatePeersTimeouts must be called when a node has crashed or booted.
func (n *Node) updatePeersTimeouts() {
	if n.net.timeouts {
		n.net.updateAllTimeouts()
	}
}

// updateTimeout starts, stops or changes the timer to suit the stream's state.
// received says that a segment has just arrived, which restarts the keep-alive timer.
func (s *stream) updateTimeout(received bool) {
	n, t := s.net(), &s.timeout
	if !n.timeouts && t.length == 0 {
		return
	}
	switch length := s.timeoutLength(); {
	case length == 0:
		t.length = 0
		n.agenda.Cancel(&t.entry)
	case length != t.length || received && length == keepAliveTimeout:
		t.length, t.entry.Fire = length, s.timeOut
		n.agenda.Set(&t.entry, n.agenda.After(length))
	}
}

// timeoutLength returns the length of the timer that should be running, or zero.
func (s *stream) timeoutLength() time.Duration {
	switch n := s.net(); {
	case !n.timeouts || !s.listed || !s.established || s.reset || s.from == s.to:
		return 0
	case s.wire.awaitsRetransmission():
		return retransmitTimeout
	case s.to.stack != nil && n.loss < 1 && !s.isCut() && !s.peer.isCut():
		return 0
	case s.wire.segments.Len() > 0 || s.timeout.length == retransmitTimeout:
		return retransmitTimeout // bytes that cross a one-way cut are not acknowledged
	default:
		return keepAliveTimeout
	}
}
