package loopnet

import "sync/atomic"

// ListenerStats is a listener's gauges and counters. The fields are read one by one, not at one instant.
type ListenerStats struct {
	Open        int    // connections whose descriptor is open, which is what WithMaxConns limits
	Handshaking int    // those of them whose WithTLS handshake has not ended
	Unsent      int    // the sum of their Buffered
	Accepted    uint64 // connections so far, whether or not their handshake succeeded
	BytesIn     uint64 // read from their sockets so far, so with the overhead of TLS
	BytesOut    uint64 // written to their sockets so far, likewise
}

// Stats returns the listener's present figures, even after Close. Any goroutine may call
// it, and it answers at once even if the loop is stuck.
func (ln *Listener) Stats() ListenerStats {
	var s ListenerStats
	if f := ln.family.Load(); f != nil {
		s = f.stats()
	} else {
		ln.tally.addTo(&s)
	}
	s.Handshaking = min(s.Handshaking, s.Open) // a failed handshake may close before its task ends
	return s
}

// A tally counts a listener's connections and their traffic. Any goroutine may use it.
// A connection that was not accepted has a nil one, which ignores its reads and writes.
type tally struct {
	open, handshaking, unsent   atomic.Int64
	accepted, bytesIn, bytesOut atomic.Uint64
}

func (t *tally) addTo(s *ListenerStats) {
	s.Open += int(t.open.Load())
	s.Handshaking += int(t.handshaking.Load())
	s.Unsent += int(t.unsent.Load())
	s.Accepted += t.accepted.Load()
	s.BytesIn += t.bytesIn.Load()
	s.BytesOut += t.bytesOut.Load()
}

func (t *tally) noteAccepted() {
	t.accepted.Add(1)
	t.open.Add(1)
}

// noteReleased returns the number of connections that were open until now.
func (t *tally) noteReleased() (before int) { return int(t.open.Add(-1)) + 1 }

func (t *tally) hasFewerThan(limit int) bool { return t.open.Load() < int64(limit) }

func (t *tally) addHandshakes(n int) { t.handshaking.Add(int64(n)) }
func (t *tally) addUnsent(n int)     { t.unsent.Add(int64(n)) }

func (t *tally) noteRead(n int) {
	if t != nil {
		t.bytesIn.Add(uint64(n))
	}
}

func (t *tally) noteWritten(n int) {
	if t != nil {
		t.bytesOut.Add(uint64(n))
	}
}
