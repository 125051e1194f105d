package loop

import "time"

// A timedScope is a reusable scope with a timer that cancels it.
type timedScope struct {
	scope
	timer Timer
}

func (t *Task) enterTimed(shielded bool) (s *timedScope) {
	t.mustBeRunning()
	if spare := &t.loop.tasks.scopes; len(*spare) > 0 {
		n := len(*spare) - 1
		s, *spare = (*spare)[n], (*spare)[:n]
	} else {
		s = new(timedScope)
		s.timer = t.loop.taskTimer(s.cancel)
	}
	t.enter(&s.scope, shielded)
	return s
}

func (s *timedScope) exit() {
	spare := &s.task.loop.tasks.scopes
	s.timer.Cancel()
	s.scope.exit()
	s.scope = scope{}
	if len(*spare) < maxSpares {
		*spare = append(*spare, s)
	}
}

// Timeout runs body on t, in a scope that is cancelled after d. It returns what
// body returns, except that a cancellation caused by this deadline alone becomes
// ErrElapsed. Only waits are interrupted, and only once the timer has fired, so
// work that is ready succeeds even under Timeout(0).
func (t *Task) Timeout(d time.Duration, body func() error) error {
	return t.timeout(t.loop.clock.after(d), body)
}

// TimeoutAt is Timeout with a deadline on the loop's clock.
func (t *Task) TimeoutAt(when time.Time, body func() error) error {
	return t.timeout(t.loop.clock.at(when), body)
}

func (t *Task) timeout(deadline instant, body func() error) error {
	s := t.enterTimed(false)
	defer s.exit()
	s.timer.arm(deadline)
	t.lateTimeout = t.lateTimeout || t.budgetSpent > 0
	err := body()
	if s.isCancellation(err) && !s.outer.cancelled {
		return ErrElapsed
	}
	return err
}

// WaitFor awaits f for up to d. If the time runs out or t is cancelled, it cancels
// f and waits for it to settle. It then returns f's result, unless that is the
// cancellation: then the error is ErrElapsed or context.Canceled.
func WaitFor[T any](t *Task, d time.Duration, f *Future[T]) (value T, err error) {
	t.mustNotAwaitItself(f)
	err = t.Timeout(d, func() error {
		if t.await(f) != nil {
			f.Cancel()
			_ = t.Shield(func() error { return t.await(f) }) // nothing can cancel this wait
		}
		value, err = f.take()
		return err
	})
	return value, err
}
