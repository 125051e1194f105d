package loop

import "time"

// Sleep waits for d on the loop's clock. Like every wait it returns
// context.Canceled if its scope is cancelled first. A sleep that is already over
// does not suspend: use Yield to let others run.
func (t *Task) Sleep(d time.Duration) error {
	t.mustBeRunning()
	now := t.loop.clock.now()
	until := t.loop.clock.round(now.add(d))
	asleep, err := t.beginSleep(now, until)
	for ; asleep; asleep, err = t.goOnSleeping(until) {
		if t.blocked() {
			t.suspend(taskParked)
		}
	}
	return err
}

// SleepUntil waits until the loop's clock reaches when, which it may have already.
func (t *Task) SleepUntil(when time.Time) error {
	t.mustBeRunning()
	until := t.loop.clock.at(when)
	asleep, err := t.beginSleep(t.loop.clock.now(), until)
	for ; asleep; asleep, err = t.goOnSleeping(until) {
		if t.blocked() {
			t.suspend(taskParked)
		}
	}
	return err
}

func (t *Task) beginSleep(now, until instant) (asleep bool, err error) {
	if err := t.CheckpointFor(nil); err != nil || until <= now {
		return false, err
	}
	t.co.timer.arm(until)
	return true, nil
}

// goOnSleeping follows each wake-up. A deadline that has come wins over a cancellation.
func (t *Task) goOnSleeping(until instant) (asleep bool, err error) {
	if err = t.endPark(); err == nil {
		return t.co.timer.pending(), nil
	}
	if t.co.timer.Cancel(); t.loop.clock.now() >= until {
		return false, nil
	}
	return false, err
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
	settling := &t.loop.tasks.settling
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

// wakeSettled wakes one task, since what it does next may unsettle the loop for the others.
func (s *scheduler) wakeSettled() {
	node := s.settling.Front()
	s.settling.Remove(node)
	node.Value.Wake()
	node.Value = Waker{}
}
