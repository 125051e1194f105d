package network

import (
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
)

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
