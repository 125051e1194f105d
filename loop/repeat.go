package loop

import (
	"time"
	"unsafe"
)

// A repeater is a Timer with a schedule. It extends the Timer in place, so that
// the far commoner one-shot timers need no field to point to one.
type repeater struct {
	timer    Timer // must be first
	schedule schedule
	fn       func()
}

// CallEvery calls fn every period, the first time after one period, until the
// timer is cancelled. Reset moves the next call, and the schedule goes on from
// there. It panics unless period is positive.
func (l *Loop) CallEvery(period time.Duration, missed MissedTickBehavior, fn func()) *Timer {
	mustHaveFunc("CallEvery", fn != nil)
	r := &repeater{schedule: newSchedule("CallEvery", l.clock.now().add(period), period), fn: fn}
	r.schedule.setMissed("CallEvery", missed)
	r.timer = Timer{key{tag: repeating}, l, r.tick}
	r.timer.arm(l.clock.round(r.schedule.due))
	return &r.timer
}

func (r *repeater) tick() {
	tm, s, clock := &r.timer, &r.schedule, &r.timer.loop.clock
	if tm.key.when != clock.round(s.due) { // it was Reset
		s.due = tm.key.when
	}
	s.advance(clock)
	tm.arm(clock.round(s.due))
	r.fn()
}

// callback returns the function that the user gave, for dumps.
func (tm *Timer) callback() func() {
	if tm.key.tag&repeating != 0 {
		return (*repeater)(unsafe.Pointer(tm)).fn
	}
	return tm.fn
}
