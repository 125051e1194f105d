package loop

import (
	"time"

	"github.com/tickloop/tickloop/internal/container"
)

// Sleep waits for d on the loop's clock. Like every wait it returns
// context.Canceled if its scope is cancelled first. A sleep that is already over
// does not suspend: use Yield to let others run.
func (t *Task) Sleep(d time.Duration) error { return t.sleep(d, nil) }

// SleepUntil waits until the loop's clock reaches when, which it may have already.
func (t *Task) SleepUntil(when time.Time) error { return t.sleep(0, &when) }

// sleep waits until when, or for d if that is nil. It computes the deadline
// itself so that its callers are small enough to be inlined; see drive.
func (t *Task) sleep(d time.Duration, when *time.Time) error {
	t.mustBeRunning()
	clock, timer := &t.loop.clock, &t.co.timer
	now := clock.now()
	until := now.add(d)
	if when != nil {
		until = clock.instantOf(*when)
	}
	if err := t.CheckpointFor(nil); err != nil || until <= now {
		return err
	}
	until = clock.round(until)
	timer.setDelay(d)
	for timer.arm(until); timer.pending(); {
		if t.blocked() {
			t.suspend(taskParked)
		}
		if err := t.endPark(); err != nil {
			timer.Cancel()
			if clock.now() < until { // a deadline that has come wins over a cancellation
				return err
			}
		}
	}
	return nil
}

// Yield lets everything else that is ready or due run, and resumes at the end of the next turn.
func (t *Task) Yield() error {
	t.mustBeRunning()
	if t.scope.cancelled {
		return t.CheckpointFor(nil)
	}
	t.yield()
	return nil
}

// Settle resumes when nothing else is ready or due: before any grace period or
// jump, and whether or not something is busy. Tests use it to let the effects of
// a step play out without moving the clock.
func (t *Task) Settle() error {
	if err := t.CheckpointFor(nil); err != nil {
		return err
	}
	settling := &t.loop.driver().tasks.settling
	node := settling.Add(t.Waker())
	defer settling.Remove(node)
	for node.Value != (Waker{}) {
		node.Value = t.Waker()
		if err := t.Park(); err != nil {
			return err
		}
	}
	return nil
}

// wakeSettled wakes one task, since it may make work that the others must wait for.
func (s *scheduler) wakeSettled() {
	node := s.settling.Front()
	s.settling.Remove(node)
	node.Value.Wake()
	node.Value = Waker{}
}

// An Alarm is a sleep as a value: a deadline that tasks can wait for, select on
// and move. It holds a timer only while somebody waits, so it needs no stopping.
type Alarm struct {
	when    instant
	timer   Timer
	waiters container.Waiters[Waker]
}

// After returns an alarm that goes off d from now, and stays ready until it is reset.
func (l *Loop) After(d time.Duration) *Alarm {
	a := &Alarm{when: l.clock.after(d)}
	a.timer = l.taskTimer(a.waiters.WakeAll)
	a.timer.setDelay(d)
	return a
}

// Wait waits until the alarm's deadline, following any Reset meanwhile.
func (a *Alarm) Wait(t *Task) error { return t.await(a) }

// Reset moves the deadline to d from now.
func (a *Alarm) Reset(d time.Duration) { a.set(a.timer.owner.loop.clock.after(d), d) }

// ResetAt moves the deadline to when.
func (a *Alarm) ResetAt(when time.Time) { a.set(a.timer.owner.loop.deadlineAt(when), 0) }

func (a *Alarm) set(when instant, delay time.Duration) {
	a.timer.owner.loop.mustBeOnLoop()
	a.timer.setDelay(delay)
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
	a.waiters.Remove(w)
	if a.waiters.Empty() {
		a.timer.Cancel()
	}
}
