package loop

import "time"

// A Timer calls a function on its loop. Timers never fire early. They fire in
// deadline order, and of two with one deadline the one set first fires first.
type Timer struct {
	key   key // its serial number is zero unless the timer is pending
	owner *timerOwner
	fn    func()
}

// A timerOwner holds what would make every Timer larger. A loop's one-shot timers share one.
type timerOwner struct {
	loop     *Loop
	schedule *schedule // nil unless the timer repeats
}

// CallLater calls fn after d. A negative d is zero, and one too long to
// represent means never.
func (l *Loop) CallLater(d time.Duration, fn func()) *Timer {
	mustHaveFunc("CallLater", fn != nil)
	tm := &Timer{owner: &l.oneShots, fn: fn}
	tm.arm(l.clock.after(d))
	return tm
}

// CallAt calls fn when the loop's clock reaches when, or in the next turn if it has.
func (l *Loop) CallAt(when time.Time, fn func()) *Timer {
	mustHaveFunc("CallAt", fn != nil)
	tm := &Timer{owner: &l.oneShots, fn: fn}
	tm.arm(l.clock.at(when))
	return tm
}

// Cancel keeps the timer from firing, and reports whether it was pending. It
// takes constant time, amortized.
func (tm *Timer) Cancel() bool {
	if !tm.pending() {
		return false
	}
	tm.owner.loop.timers.cancel(tm)
	return true
}

// Reset makes the timer fire after d, even if it has fired or been cancelled,
// and reports whether it was pending. For ties it counts as newly set. Moving a
// timer later is the cheapest thing one can do with it.
func (tm *Timer) Reset(d time.Duration) bool {
	pending := tm.pending()
	tm.arm(tm.owner.loop.clock.after(d))
	return pending
}

// NextTimeout returns the time left until the earliest pending timer, which is
// never negative, and whether there is one.
func (l *Loop) NextTimeout() (d time.Duration, ok bool) {
	if l.timers.count() == 0 {
		return 0, false
	}
	next := l.timers.next()
	if next == never {
		return time.Duration(never), true
	}
	return next.since(l.clock.now()), true
}

// taskTimer returns an idle timer that goes on working during Close.
func (l *Loop) taskTimer(fn func()) Timer { return Timer{key{tag: forTask}, &l.oneShots, fn} }

func (tm *Timer) pending() bool { return tm.key.tag >= serialUnit }

func (tm *Timer) wakesTask() bool { return tm.key.tag&forTask != 0 }

// arm makes tm pending at when, unless it is a callback's and the loop is closing.
func (tm *Timer) arm(when instant) {
	l := tm.owner.loop
	if !l.closer.begun() || tm.wakesTask() {
		l.timers.set(tm, when)
		l.noteWork()
	}
}
