package loop

import (
	"fmt"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/misuse"
)

// A Timer calls a function on its loop. Timers never fire early. They fire in
// deadline order, and of two with one deadline the one set first fires first.
//
// On real time an idle loop may put off a timer by 1/32 of its delay or period, and 1 ms at most,
// if one wake-up then serves other timers too. One that was set for a given time is never put off.
//
// A timer does not fire ahead of input that reached the kernel before its deadline, nor ahead of a function
// that was posted by then, or the result of a job or child. Under load that delays it by up to two turns. So
// that a flood cannot hold it off for ever, this covers 128 waits of each task and, for each callback, 256
// KiB, 512 datagrams or 4,096 new connections.
//
// A loop has room for 67,108,864 timers, and panics beyond that. Cancelled ones count until their entries are
// removed.
type Timer struct {
	key   key // its serial number is zero unless the timer is pending
	owner *timerOwner
	fn    func()
}

// A timerOwner holds what would make every Timer larger. A loop's one-shot timers share one.
type timerOwner struct {
	loop     *Loop
	schedule *schedule      // nil unless the timer repeats
	guard    env.TimerGuard // nil unless the timer belongs to a connection
}

// CallLater calls fn after d. A negative d is zero, and one too long to
// represent means never.
func (l *Loop) CallLater(d time.Duration, fn func()) *Timer {
	misuse.MustHaveFunc("loop: CallLater", fn != nil)
	tm := &Timer{owner: &l.oneShots, fn: fn}
	tm.setDelay(d)
	tm.arm(l.clock.after(d))
	return tm
}

// CallAt calls fn when the loop's clock reaches when, or in the next turn if it has.
//
// On real time a wall-clock time becomes a delay at the call, so setting the system clock later does not move
// the timer.
func (l *Loop) CallAt(when time.Time, fn func()) *Timer {
	misuse.MustHaveFunc("loop: CallAt", fn != nil)
	tm := &Timer{owner: &l.oneShots, fn: fn}
	tm.arm(l.deadlineAt(when))
	return tm
}

// Cancel keeps the timer from firing, and reports whether it was pending. It
// takes constant time, amortized. On a nil Timer it returns false.
func (tm *Timer) Cancel() bool { return tm != nil && tm.pending() && tm.cancelPending() }

// cancelPending returns true. It is apart from Cancel so that the compiler inlines that.
func (tm *Timer) cancelPending() bool {
	l := tm.owner.loop
	l.mustBeOnLoop()
	l.timers.cancel(tm)
	if guard := tm.owner.guard; guard != nil {
		guard.Disarm()
	}
	return true
}

// Reset makes the timer fire after d, even if it has fired or been cancelled,
// and reports whether it was pending. For ties it counts as newly set. Moving a
// timer later is the cheapest thing one can do with it.
func (tm *Timer) Reset(d time.Duration) bool {
	pending := tm.pending()
	tm.setDelay(d)
	tm.arm(tm.owner.loop.clock.after(d))
	return pending
}

// NextTimeout returns the time left until the earliest pending timer, which is
// never negative, and whether there is one.
func (l *Loop) NextTimeout() (d time.Duration, ok bool) {
	l.mustBeOnLoop()
	return l.nextTimeout()
}

func (l *Loop) nextTimeout() (d time.Duration, ok bool) {
	if l.timers.count() == 0 {
		return 0, false
	}
	next := l.timers.next()
	if next == never {
		return time.Duration(never), true
	}
	return next.since(l.clock.now()), true
}

func (v *moduleView) UntilWork() time.Duration {
	l := (*Loop)(v)
	if l.hasWork() {
		return 0
	}
	if d, ok := l.nextTimeout(); ok {
		return d
	}
	return time.Duration(never)
}

// taskTimer returns an idle timer that goes on working during Close.
func (l *Loop) taskTimer(fn func()) Timer { return Timer{key{tag: forTask}, &l.oneShots, fn} }

func (tm *Timer) pending() bool { return tm.key.tag >= serialUnit }

func (tm *Timer) wakesTask() bool { return tm.key.tag&forTask != 0 }

// arm makes tm pending at when, unless it is a callback's and the loop is closing, or its guard refuses.
func (tm *Timer) arm(when instant) {
	l := tm.owner.loop
	l.mustBeOnLoop()
	if l.closer.begun() && !tm.wakesTask() {
		return
	}
	if guard := tm.owner.guard; guard == nil || guard.Arm() {
		l.timers.set(tm, when)
		l.gauges.noteDeadline(when)
		l.noteWork()
	}
}

func (v *moduleView) GuardTimer(timer interface{ Cancel() bool }, guard env.TimerGuard) {
	tm := timer.(*Timer)
	if tm.owner == &v.oneShots {
		tm.owner = &timerOwner{loop: (*Loop)(v)}
	}
	tm.owner.guard = guard
	if tm.pending() && !guard.Arm() {
		tm.Cancel()
	}
}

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
	misuse.MustHaveFunc("loop: CallEvery", fn != nil)
	r := &repeater{schedule: newSchedule("CallEvery", l.clock.now().add(period), period)}
	r.schedule.setMissed("CallEvery", missed)
	r.owner = timerOwner{loop: l, schedule: &r.schedule}
	r.timer = Timer{owner: &r.owner, fn: fn}
	r.timer.setDelay(period)
	r.timer.arm(l.clock.round(r.schedule.due))
	return &r.timer
}

// armNextTick sets a repeating timer again. That comes before the call, which may cancel or reset it.
func (tm *Timer) armNextTick() {
	s := tm.owner.schedule
	s.due = tm.nextTick()
	tm.setDelay(s.period)
	tm.arm(tm.owner.loop.clock.round(s.due))
}

// nextTick returns when a repeating timer is due after the tick that is due now, not rounded.
func (tm *Timer) nextTick() instant {
	s, clock := tm.owner.schedule, &tm.owner.loop.clock
	if tm.key.when != clock.round(s.due) { // it was Reset
		return s.tickAfter(tm.key.when, clock)
	}
	return s.tickAfter(s.due, clock)
}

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

// tickAfter returns the tick that follows the one at due, which is being delivered.
func (s *schedule) tickAfter(due instant, clock *timebase) instant {
	if s.missed == Burst {
		return due.add(s.period)
	}
	switch now := clock.now(); {
	case now <= clock.round(due).add(missedAfter):
		return due.add(s.period)
	case s.missed == Delay:
		return now.add(s.period)
	default:
		intoPeriod := uint64(now-due) % uint64(s.period) // unsigned, as due may be centuries ago
		return now.add(s.period - time.Duration(intoPeriod))
	}
}
