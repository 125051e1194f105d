package env

import (
	"sync/atomic"
	"time"
)

// A GraceMeter measures the real time that a loop's grace periods take, and whether
// they had anybody to wait for. Any goroutine may use it. A nil one measures nothing.
type GraceMeter struct {
	spent        atomic.Int64
	unknownPeers atomic.Int64
}

// Spend records a grace period in which nothing came.
func (m *GraceMeter) Spend(d time.Duration) {
	if m != nil {
		m.spent.Add(int64(d))
	}
}

// AddUnknownPeer records a peer that may be outside the loop. Every watched descriptor counts as one at first.
func (m *GraceMeter) AddUnknownPeer() {
	if m != nil {
		m.unknownPeers.Add(1)
	}
}

// AddOwnSockets records that n of the watched descriptors have no peer outside the loop.
func (m *GraceMeter) AddOwnSockets(n int) {
	if m != nil {
		m.unknownPeers.Add(-int64(n))
	}
}

// Result returns the time spent, and whether every peer was on the loop. The meter must not be nil.
func (m *GraceMeter) Result() (spent time.Duration, allPeersOwn bool) {
	return time.Duration(m.spent.Load()), m.unknownPeers.Load() <= 0
}
