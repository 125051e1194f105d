package loop

import (
	"time"

	"github.com/tickloop/tickloop/internal/container"
)

// An Alarm is a sleep as a value: a deadline that tasks can wait for, select on
// and move. It holds a timer only while somebody waits, so it needs no stopping.
type Alarm struct {
	when    instant
	timer   Timer
	waiters container.Waiters[Waker]
}

// After returns an alarm that goes off d from now, and stays ready until it is reset.
func (l *Loop) After(d time.Duration) *Alarm {
	a := new(Alarm)
	a.init(l, l.clock.after(d))
	return a
}

func (a *Alarm) init(l *Loop, when instant) {
	a.when, a.timer = when, l.taskTimer(a.waiters.WakeAll)
}

// Wait waits until the alarm's deadline, following any Reset meanwhile.
func (a *Alarm) Wait(t *Task) error { return t.await(a) }

// Reset moves the deadline to d from now.
func (a *Alarm) Reset(d time.Duration) { a.set(a.timer.owner.loop.clock.after(d)) }

// ResetAt moves the deadline to when.
func (a *Alarm) ResetAt(when time.Time) { a.set(a.timer.owner.loop.clock.at(when)) }

func (a *Alarm) set(when instant) {
	a.when = when
	if !a.waiters.Empty() {
		a.timer.arm(when)
	}
}

// Ready reports whether the deadline has come.
func (a *Alarm) Ready() bool {
	return a != nil && a.when != never && a.when <= a.timer.owner.loop.clock.now()
}

func (a *Alarm) deadline() instant { return a.when }

// Subscribe implements Awaitable.
func (a *Alarm) Subscribe(w Waker) {
	if a == nil {
		return
	}
	a.waiters.Add(w)
	if !a.timer.pending() {
		a.timer.arm(a.when)
	}
}

// Unsubscribe implements Awaitable.
func (a *Alarm) Unsubscribe(w Waker) {
	if a == nil {
		return
	}
	if a.waiters.Remove(w); a.waiters.Empty() {
		a.timer.Cancel()
	}
}
