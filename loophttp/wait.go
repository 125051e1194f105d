package loophttp

import (
	"os"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

type waiters = container.Waiters[loop.Waker]

// park suspends t until q wakes it, or until the deadline if that is not zero.
func park(t *loop.Task, q *waiters, deadline time.Time) error {
	w := t.Waker()
	q.Add(w)
	defer q.Remove(w)
	if deadline.IsZero() {
		return t.Park()
	}
	if hasPassed(t.Loop(), deadline) {
		return os.ErrDeadlineExceeded
	}
	err := t.TimeoutAt(deadline, t.Park)
	if err == loop.ErrElapsed {
		return os.ErrDeadlineExceeded
	}
	return err
}

func hasPassed(l *loop.Loop, deadline time.Time) bool {
	return !deadline.IsZero() && !l.Now().Before(deadline)
}

// deadlineAfter returns the zero time if the timeout is negative.
func deadlineAfter(l *loop.Loop, timeout time.Duration) time.Time {
	if timeout < 0 {
		return time.Time{}
	}
	return l.Now().Add(timeout)
}

// earlier returns the deadline that comes first. The zero time never comes.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// runningTask returns the caller's task. Any goroutine may call it.
func runningTask(l *loop.Loop, inner env.Loop) (*loop.Task, error) {
	if !inner.OnLoop() || l.Current() == nil {
		return nil, loopnet.ErrNoTask
	}
	return l.Current(), nil
}

// callOnLoop calls fn now if the caller is on the loop, and else has the loop call it soon.
func callOnLoop(inner env.Loop, fn func()) {
	if inner.OnLoop() {
		fn()
	} else {
		inner.Notify(fn)
	}
}

// A closeTimer closes a connection that has been unused for too long.
type closeTimer struct{ timer *loop.Timer }

// set starts the time again, unless d is negative.
func (ct *closeTimer) set(l *loop.Loop, d time.Duration, c interface{ close() }) {
	switch {
	case d < 0:
	case ct.timer == nil:
		ct.timer = l.CallLater(d, c.close)
	default:
		ct.timer.Reset(d)
	}
}

func (ct *closeTimer) cancel() { ct.timer.Cancel() }
