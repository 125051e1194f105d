package loop

import "time"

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
	for timer.arm(until); timer.pending(); {
		if t.blocked() {
			t.suspend(taskParked)
		}
		if err := t.endPark(); err != nil {
			if timer.Cancel(); clock.now() < until { // a deadline that has come wins over a cancellation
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

// wakeSettled wakes one task, since it may make work that the others must wait for.
func (s *scheduler) wakeSettled() {
	node := s.settling.Front()
	s.settling.Remove(node)
	node.Value.Wake()
	node.Value = Waker{}
}
