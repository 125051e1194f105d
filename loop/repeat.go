package loop

import "time"

// A repeater is a Timer with a schedule.
type repeater struct {
	timer    Timer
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

// tick is the timer's function.
func (r *repeater) tick() {
	tm, s, clock := &r.timer, &r.schedule, &r.timer.loop.clock
	if code := tm.loop.codeQuery; code != nil {
		*code = codeOf(r.fn)
		return
	}
	if tm.key.when != clock.round(s.due) { // it was Reset
		s.due = tm.key.when
	}
	s.advance(clock)
	tm.arm(clock.round(s.due))
	tm.loop.watchdog.step(r.fn)
	r.fn()
}

// code returns the entry point of the function that the user gave, for dumps.
//
// Only the closure of a repeating timer knows that function, since a field for it
// would make every Timer larger. So the closure is called, with a request to answer instead of ticking.
func (tm *Timer) code() (code uintptr) {
	if tm.key.tag&repeating == 0 {
		return codeOf(tm.fn)
	}
	tm.loop.codeQuery = &code
	tm.fn()
	tm.loop.codeQuery = nil
	return code
}
