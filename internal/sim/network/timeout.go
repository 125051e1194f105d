package network

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

const (
	// probeInterval is package net's time of idleness before a keep-alive probe, and between probes.
	probeInterval = 15 * time.Second
	// keepAliveTimeout is that idleness, and nine probes that go unanswered.
	keepAliveTimeout = 10 * probeInterval
	// retransmitTimeout is how long Linux retransmits with the default tcp_retries2.
	retransmitTimeout = 925 * time.Second
)

const (
	adviceTimedOut trace.Advice = "was out of reach until TCP gave up on a connection, with ETIMEDOUT. " +
		"No connection outlives a long partition: dial again."
	adviceForgotten trace.Advice = "has rebooted, and forgotten a connection. It resets that only in answer to a write or a " +
		"keep-alive probe. To notice sooner, send heartbeats or set an idle timeout."
	adviceHalfOpen trace.Advice = "has lost a connection that is still open at this end, and may dial again before this end " +
		"learns of that from a write or a keep-alive probe. To notice sooner, send heartbeats and set a read idle timeout."
)

// A timerKind says what a stream's timer is waiting to do.
type timerKind uint8

const (
	noTimer         timerKind = iota
	probeTimer                // send the probe that a peer whose socket is gone will answer with a reset
	keepAliveTimer            // give up on an idle stream
	retransmitTimer           // give up on undelivered bytes
)

// A timeout ends an established stream whose peer is gone or cannot be reached. The
// timer runs only while keep-alive probes would fail, and no others are simulated. So a
// healthy idle stream costs nothing, and does not hide a deadlock.
type timeout struct {
	entry     agenda.Entry
	kind      timerKind
	lastHeard time.Duration // when a segment last arrived
}

// SetTCPTimeouts turns keep-alive and the retransmission timeout on or off, for open streams too.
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

// updateTimeouts must be called when l or its reverse is cut or healed.
func (l *link) updateTimeouts() {
	for s := range l.senders.All() {
		s.updateTimeout(false)
	}
}

// updatePeersTimeouts must be called when a node has crashed or booted.
func (n *Node) updatePeersTimeouts() {
	for _, id := range slices.Sorted(maps.Keys(n.links)) {
		n.links[id].to.linkTo(n).updateTimeouts()
	}
}

func (s *stream) updatePeerTimeout() {
	if s.peer != nil {
		s.peer.updateTimeout(false)
	}
}

// updateRunningTimeout is updateTimeout for traffic between two established ends, which never starts a timer.
func (s *stream) updateRunningTimeout(received bool) {
	if s.timeout.kind != noTimer {
		s.updateTimeout(received)
	}
}

// updateTimeout starts, stops or changes the timer to suit the stream's state.
// received says that a segment has just arrived, which restarts the keep-alive timer.
func (s *stream) updateTimeout(received bool) {
	a, t := s.net().agenda, &s.timeout
	kind := s.timerNeeded()
	restart := received && kind == keepAliveTimer
	if kind == t.kind && !restart {
		return
	}
	t.kind = kind
	switch kind {
	case noTimer:
		a.Cancel(&t.entry)
	case probeTimer:
		t.entry.Fire = func() { s.send(trace.Probe, nil) }
		a.Set(&t.entry, a.After(probeInterval-(a.Now()-t.lastHeard)%probeInterval))
	case keepAliveTimer:
		t.entry.Fire = s.timeOut
		a.Set(&t.entry, a.After(keepAliveTimeout))
	case retransmitTimer:
		t.entry.Fire = s.timeOut
		a.Set(&t.entry, a.After(retransmitTimeout))
	}
}

// timerNeeded returns the timer that should be running.
func (s *stream) timerNeeded() timerKind {
	n, segments := s.net(), &s.wire.segments
	if !n.timeouts || !s.listed || !s.established || s.reset || s.from == s.to {
		return noTimer
	}
	reachable := !s.wire.awaitsRetransmission() && s.to.stack != nil && n.loss < 1 && !s.isCut() && !s.peer.isCut()
	switch {
	case reachable && s.peer.reset && segments.Len() == 0 && s.peer.wire.segments.Len() == 0:
		return probeTimer
	case reachable:
		return noTimer
	case segments.Len() > 0 && (*segments.At(segments.Len() - 1)).kind != trace.Probe:
		return retransmitTimer
	case s.timeout.kind == retransmitTimer: // bytes that cross a one-way cut are not acknowledged
		return retransmitTimer
	default:
		return keepAliveTimer
	}
}

// timeOut ends the connection, or the dial, with ETIMEDOUT. As Linux does, it sends one reset, which may be lost.
func (s *stream) timeOut() {
	if s.established && !s.closed {
		s.advise(adviceTimedOut)
	}
	s.fail(syscall.ETIMEDOUT)
	if s.peer != nil {
		s.wire.orphaned = true
		s.send(trace.Reset, nil)
	}
}

// advise gives advice about the peer's host to the host of s.
func (s *stream) advise(advice trace.Advice) {
	n := s.net()
	n.log.Advise(n.agenda.Now(), s.from.ID, s.to.name, advice)
}
