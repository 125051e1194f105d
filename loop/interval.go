package loop

import "time"

// An Interval ticks on a fixed schedule, however long the work between ticks
// takes. It holds a timer only while somebody waits, so it needs no stopping.
type Interval struct {
	clock    *timebase
	schedule schedule
	alarm    Alarm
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
	iv := &Interval{clock: &l.clock, schedule: newSchedule("Interval", never, period)}
	iv.alarm.init(l, never)
	return iv
}

// Tick waits for the next tick, and returns the time it was scheduled for. A
// cancelled Tick consumes none.
func (iv *Interval) Tick(t *Task) (scheduled time.Time, err error) {
	if err := t.await(iv); err != nil {
		return time.Time{}, err
	}
	scheduled = iv.clock.timeOf(iv.schedule.due)
	iv.schedule.advance(iv.clock)
	iv.setDue(iv.schedule.due)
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
func (iv *Interval) ResetAfter(d time.Duration) { iv.setDue(iv.clock.now().add(d)) }

// ResetAt restarts the schedule, with the next tick at when.
func (iv *Interval) ResetAt(when time.Time) { iv.setDue(iv.clock.instantOf(when)) }

func (iv *Interval) setDue(due instant) {
	iv.schedule.due = due
	iv.alarm.set(iv.clock.roundIfAhead(due))
}

// Ready reports whether a tick is due.
func (iv *Interval) Ready() bool { return iv.source().Ready() }

// Subscribe implements Awaitable.
func (iv *Interval) Subscribe(w Waker) { iv.source().Subscribe(w) }

// Unsubscribe implements Awaitable.
func (iv *Interval) Unsubscribe(w Waker) { iv.source().Unsubscribe(w) }

func (iv *Interval) deadline() instant { return iv.alarm.when }

// source returns the alarm, or nil for a nil Interval.
func (iv *Interval) source() *Alarm {
	if iv == nil {
		return nil
	}
	return &iv.alarm
}
