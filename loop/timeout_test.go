package loop_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestTimeoutEndsASleepExactlyAtItsLimit(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		minute := func() error { return task.Sleep(time.Minute) }
		testutil.Equal(t, task.Timeout(30*time.Second, minute), loop.ErrElapsed)
		wantVirtualTime(t, l, 30*time.Second)
		testutil.Equal(t, task.TimeoutAt(l.Now().Add(time.Second), minute), loop.ErrElapsed)
		wantVirtualTime(t, l, 31*time.Second)
		testutil.Check(t, task.Timeout(time.Hour, minute))
		wantNoTimer(t, l)
	})
}

func TestErrElapsedIsATimeoutToEveryPackage(t *testing.T) {
	testutil.Equal(t, loop.ErrElapsed.Error(), "deadline has elapsed")
	netErr, ok := errors.AsType[net.Error](loop.ErrElapsed)
	testutil.Equal(t, ok && netErr.Timeout(), true)
	testutil.ErrorIs(t, loop.ErrElapsed, context.DeadlineExceeded)
	testutil.ErrorIs(t, loop.ErrElapsed, os.ErrDeadlineExceeded)
	testutil.Equal(t, errors.Is(loop.ErrElapsed, context.Canceled), false)
}

func TestTimeoutRenamesOnlyItsOwnCancellation(t *testing.T) {
	mixed := errors.Join(context.Canceled, errDiskFull)
	for _, c := range []struct {
		expire     bool
		body, want error
	}{
		{true, context.Canceled, loop.ErrElapsed},
		{true, fmt.Errorf("reading: %w", context.Canceled), loop.ErrElapsed},
		{true, nil, nil},
		{true, errDiskFull, errDiskFull},
		{true, mixed, mixed},
		{false, context.Canceled, context.Canceled},
	} {
		inTask(t, func(task *loop.Task, _ *loop.Loop) {
			testutil.Equal(t, task.Timeout(time.Second, func() error {
				if c.expire {
					testutil.Equal(t, task.Park(), context.Canceled)
				}
				return c.body
			}), c.want)
			testutil.Check(t, task.Sleep(time.Second))
		})
	}
}

func TestReadyWorkSucceedsUnderATimeoutThatIsAlreadyDue(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		for _, d := range []time.Duration{0, -time.Hour} {
			testutil.Check(t, task.Timeout(d, func() error { return l.After(0).Wait(task) }))
			testutil.Equal(t, task.Timeout(d, task.Park), loop.ErrElapsed)
		}
		testutil.Check(t, task.TimeoutAt(time.Time{}, task.Checkpoint))
		wantVirtualTime(t, l, 0)
	})
}

func TestCancelledTaskEnteringAZeroTimeoutKeepsItsCause(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		inCancelledScope(t, task, func() {
			testutil.Equal(t, task.Timeout(0, task.Park), context.Canceled)
			testutil.Equal(t, task.Timeout(0, func() error {
				testutil.Check(t, task.Shield(task.Yield)) // the deadline fires too
				return task.Park()
			}), context.Canceled)
		})
	})
}

func TestOfNestedTimeoutsTheOutermostThatFiredWins(t *testing.T) {
	for _, c := range []struct {
		outer, inner time.Duration
		fromInner    error
	}{{2, 1, loop.ErrElapsed}, {1, 1, context.Canceled}, {1, 2, context.Canceled}} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			testutil.Equal(t, task.Timeout(c.outer, func() error {
				testutil.Equal(t, task.Timeout(c.inner, task.Park), c.fromInner)
				wantVirtualTime(t, l, 1)
				return task.Park()
			}), loop.ErrElapsed)
			wantVirtualTime(t, l, c.outer)
		})
	}
}

func TestLoopOfWaitsThatAlwaysSucceedTimesOut(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		for name, wait := range everyWait(task) {
			err := task.Timeout(time.Millisecond, func() (err error) {
				for err == nil {
					err = wait()
				}
				return err
			})
			if err != loop.ErrElapsed {
				t.Errorf("%s: got %v, want ErrElapsed", name, err)
			}
		}
	}, loop.WithClock(nil))
}

func TestPanicLeavesATimeoutCleanly(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Panics(t, "boom", func() { _ = task.Timeout(time.Second, func() error { panic("boom") }) })
		wantNoTimer(t, l)
		testutil.Check(t, task.Sleep(time.Minute))
	})
}

func TestWaitForCancelsTheFutureAndWaitsForIt(t *testing.T) {
	for _, c := range []struct {
		name  string
		job   func(*loop.Task) error
		outer time.Duration
		want  error
		at    time.Duration
	}{
		{"in time", sleepThen(5, nil), 100, nil, 5},
		{"fails in time", sleepThen(5, errDiskFull), 100, errDiskFull, 5},
		{"ties", sleepThen(10, nil), 100, nil, 10},
		{"expires", lingerThen(3, context.Canceled), 100, loop.ErrElapsed, 13},
		{"succeeds all the same", lingerThen(3, nil), 100, nil, 13},
		{"fails in its clean-up", lingerThen(3, errDiskFull), 100, errDiskFull, 13},
		{"cancelled from outside", lingerThen(3, context.Canceled), 4, context.Canceled, 7},
		{"cancelled from outside during the clean-up", lingerThen(3, context.Canceled), 11, context.Canceled, 13},
		{"succeeds though cancelled from outside", lingerThen(3, nil), 4, nil, 7},
	} {
		t.Run(c.name, func(t *testing.T) {
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				testutil.Check(t, task.Timeout(c.outer, func() error {
					testutil.Equal(t, testutil.Second(loop.WaitFor(task, 10, l.Go(c.job))), c.want)
					return nil
				}))
				wantVirtualTime(t, l, c.at)
			})
		})
	}
}

func TestWaitForInACancelledScopeLosesNoResult(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		done, settle := loop.NewPromise[int](l)
		settle(1, nil)
		pending, _ := loop.NewPromise[int](l)
		inCancelledScope(t, task, func() {
			testutil.Equal(t, testutil.Must(loop.WaitFor(task, time.Second, done)), 1)
			testutil.Equal(t, testutil.Second(loop.WaitFor(task, time.Second, pending)), context.Canceled)
		})
		testutil.Equal(t, pending.Ready(), true)
	})
}
