package loop

import "time"

// A repeater holds the parts of a repeating timer, so that they take one allocation.
type repeater struct {
	timer    Timer
	owner    timerOwner
	schedule schedule
}

// CallEvery calls fn every period, the first time after one period, until the
// timer is cancelled. Reset moves the next call, and the schedule goes on from
// there. It panics unless period is positive.
func (l *Loop) CallEvery(period time.Duration, missed MissedTickBehavior, fn func()) *Timer {
	mustHaveFunc("CallEvery", fn != nil)
	r := &repeater{schedule: newSchedule("CallEvery", l.clock.now().add(period), period)}
	r.schedule.setMissed("CallEvery", missed)
	r.owner = timerOwner{l, &r.schedule}
	r.timer = Timer{owner: &r.owner, fn: fn}
	r.timer.arm(l.clock.round(r.schedule.due))
	return &r.timer
}

// armNextTick sets a repeating timer again. That comes before the call, which may cancel or reset it.
func (tm *Timer) armNextTick() {
	s, clock := tm.owner.schedule, &tm.owner.loop.clock
	if tm.key.when != clock.round(s.due) { // it was Reset
		s.due = tm.key.when
	}
	s.advance(clock)
	tm.arm(clock.round(s.due))
}
