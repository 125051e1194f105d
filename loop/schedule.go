package loop

import (
	"fmt"
	"time"
)

// missedAfter is how late a tick must be to count as missed.
const missedAfter = 5 * time.Millisecond

// A MissedTickBehavior says when the next tick is due after one that came more
// than 5 ms late. The late tick itself is always delivered.
type MissedTickBehavior int

const (
	// Burst keeps the schedule, and catches up with ticks in quick succession.
	Burst MissedTickBehavior = iota
	// Delay starts a new schedule, one period after the late tick.
	Delay
	// Skip keeps the schedule, and drops the ticks that lie in the past.
	Skip
)

func (b MissedTickBehavior) String() string {
	if b < Burst || b > Skip {
		return fmt.Sprintf("MissedTickBehavior(%d)", int(b))
	}
	return [...]string{"Burst", "Delay", "Skip"}[b]
}

// A schedule is the arithmetic of a repeating timer. It is kept exact, so that
// a coarse resolution does not make it drift.
type schedule struct {
	due    instant
	period time.Duration
	missed MissedTickBehavior
}

func newSchedule(caller string, first instant, period time.Duration) schedule {
	if period <= 0 {
		panic(fmt.Sprintf("loop: %s: the period must be positive, not %v", caller, period))
	}
	return schedule{due: first, period: period}
}

func (s *schedule) setMissed(caller string, b MissedTickBehavior) {
	if b < Burst || b > Skip {
		panic(fmt.Sprintf("loop: %s: unknown %v", caller, b))
	}
	s.missed = b
}

// advance moves past the tick that is being delivered.
func (s *schedule) advance(clock *timebase) {
	if s.missed == Burst {
		s.due = s.due.add(s.period)
		return
	}
	switch now := clock.now(); {
	case now <= clock.round(s.due).add(missedAfter):
		s.due = s.due.add(s.period)
	case s.missed == Delay:
		s.due = now.add(s.period)
	default:
		intoPeriod := uint64(now-s.due) % uint64(s.period) // unsigned, as due may be centuries ago
		s.due = now.add(s.period - time.Duration(intoPeriod))
	}
}
