package loop

import (
	"time"

	"github.com/tickloop/tickloop/internal/container"
)

// An Interval ticks on a fixed schedule, however long the work between ticks
// takes. It holds a timer only while somebody waits, so it needs no stopping.
// If tasks share one, each tick goes to the task that has waited longest.
type Interval struct {
	loop     *Loop
	schedule schedule
	when     instant // the schedule's next tick, rounded
	timer    Timer
	waiters  container.Waiters[Waker]
	offered  Waker // the wait that was woken for the tick that is due
}

// Interval returns an Interval whose first tick is due at once. It panics unless period is positive.
func (l *Loop) Interval(period time.Duration) *Interval {
	iv := l.newInterval(period)
	iv.ResetImmediately()
	return iv
}

// IntervalAt returns an Interval whose first tick is due at start. It panics unless period is positive.
func (l *Loop) IntervalAt(start time.Time, period time.Duration) *Interval {
	iv := l.newInterval(period)
	iv.ResetAt(start)
	return iv
}

func (l *Loop) newInterval(period time.Duration) *Interval {
	iv := &Interval{loop: l, schedule: newSchedule("Interval", never, period)}
	iv.timer = l.taskTimer(func() {
		iv.offered = iv.waiters.First()
		iv.waiters.WakeFirst()
	})
	return iv
}

// Tick waits for the next tick, and returns the time it was scheduled for. A
// cancelled Tick consumes none.
func (iv *Interval) Tick(t *Task) (scheduled time.Time, err error) {
	if err := t.await(iv); err != nil {
		return time.Time{}, err
	}
	scheduled = iv.loop.clock.timeOf(iv.schedule.due)
	iv.setDue(iv.schedule.tickAfter(iv.schedule.due, &iv.loop.clock), iv.schedule.period)
	return scheduled, nil
}

// SetMissedTickBehavior says what follows a late tick. The default is Burst.
func (iv *Interval) SetMissedTickBehavior(b MissedTickBehavior) {
	iv.schedule.setMissed("SetMissedTickBehavior", b)
}

// Reset restarts the schedule, with the next tick one period from now.
func (iv *Interval) Reset() { iv.ResetAfter(iv.schedule.period) }

// ResetImmediately restarts the schedule, with the next tick due at once.
func (iv *Interval) ResetImmediately() { iv.ResetAfter(0) }

// ResetAfter restarts the schedule, with the next tick d from now.
func (iv *Interval) ResetAfter(d time.Duration) { iv.setDue(iv.loop.clock.now().add(d), d) }

// ResetAt restarts the schedule, with the next tick at when.
func (iv *Interval) ResetAt(when time.Time) {
	iv.setDue(iv.loop.noteIfPast(iv.loop.clock.instantOf(when)), 0)
}

func (iv *Interval) setDue(due instant, delay time.Duration) {
	iv.loop.mustBeOnLoop()
	iv.timer.setDelay(delay)
	iv.schedule.due, iv.when, iv.offered = due, iv.loop.clock.roundIfAhead(due), Waker{}
	if !iv.waiters.Empty() {
		iv.timer.arm(iv.when)
	}
}

// Ready reports whether a tick is due. In a task it is false if the tick is for one that has waited longer.
func (iv *Interval) Ready() bool {
	if iv == nil || iv.when > iv.loop.clock.now() {
		return false
	}
	t := iv.loop.tasks.current
	return t == nil || t == iv.offered.task || iv.waiters.Empty() && iv.offered.stale()
}

// Subscribe implements Awaitable.
func (iv *Interval) Subscribe(w Waker) {
	if iv != nil {
		iv.waiters.Add(w)
		iv.updateTimer()
	}
}

// Unsubscribe implements Awaitable.
func (iv *Interval) Unsubscribe(w Waker) {
	if iv != nil {
		iv.waiters.Remove(w)
		iv.updateTimer()
	}
}

// updateTimer keeps the timer pending while somebody waits. So a tick that is
// left by the task that was woken for it goes to the next, a turn later.
func (iv *Interval) updateTimer() {
	if iv.waiters.Empty() {
		iv.timer.Cancel()
	} else if !iv.timer.pending() {
		iv.timer.arm(iv.when)
	}
}

func (iv *Interval) deadline() instant { return iv.when }
