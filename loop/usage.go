package loop

import (
	"sync"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
)

// An activity is what a loop spends real time on.
type activity uint8

const (
	notRunning activity = iota
	atWork
	sleeping
	activities // their number
)

// A usageMeter divides real time among a loop's activities. It reads the clock only when
// the activity changes, so a turn that does not wait costs it nothing. A nil one stays at zero.
//
// The clock is read under the lock, or else a total could be seen to go back.
type usageMeter struct {
	outsideBubble bool // the loop's goroutine is in none, so begin can read the clock more cheaply

	mu      sync.Mutex
	current activity
	since   time.Duration // on realtime's clock
	spent   [activities]time.Duration
}

// begin ends the current activity, and returns the reading of realtime.Now at which it did.
func (m *usageMeter) begin(next activity) (now time.Duration) {
	if m == nil {
		return 0
	}
	return m.switchTo(next)
}

// switchTo is apart from begin so that the compiler inlines that.
func (m *usageMeter) switchTo(next activity) (now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.outsideBubble {
		m.catchUp(realtime.NowOutsideBubble())
	} else {
		m.catchUp(realtime.Now())
	}
	m.current = next
	return m.since
}

// totals includes the current activity. Any goroutine may call it.
func (m *usageMeter) totals() (busy, idle time.Duration) {
	if m == nil {
		return 0, 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.catchUp(realtime.Now())
	return m.spent[atWork], m.spent[sleeping]
}

func (m *usageMeter) catchUp(now time.Duration) {
	now = max(now, m.since) // in a bubble it has another source, which may be slightly behind
	m.spent[m.current] += now - m.since
	m.since = now
}
