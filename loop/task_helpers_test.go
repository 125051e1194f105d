package loop_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

const (
	longestDuration = time.Duration(math.MaxInt64)
	waitBudget      = 128
)

var (
	errDiskFull = errors.New("disk full")
	errNoRoute  = errors.New("no route")
)

// inTask runs test as the main task of a loop on virtual time.
func inTask(t *testing.T, test func(*loop.Task, *loop.Loop), opts ...loop.Option) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		test(task, task.Loop())
		return nil
	}, opts...)
}

// inCancelledScope runs test in a scope that is cancelled already.
func inCancelledScope(t *testing.T, task *loop.Task, test func()) {
	t.Helper()
	testutil.Check(t, task.Group(func(g *loop.Group) error {
		g.Cancel()
		test()
		return nil
	}))
}

func wantVirtualTime(t *testing.T, l *loop.Loop, want time.Duration) {
	t.Helper()
	testutil.Equal(t, l.Clock().Elapsed(), want)
}

func wantNoTimer(t *testing.T, l *loop.Loop) {
	t.Helper()
	if d, ok := l.NextTimeout(); ok {
		t.Errorf("a timer is pending, due in %v", d)
	}
}

func wantPanicError(t *testing.T, err error, value any) {
	t.Helper()
	if p, ok := errors.AsType[*loop.PanicError](err); !ok || p.Value != value {
		t.Errorf("got error %v, want a panic with %v", err, value)
	}
}

// sleepThen returns a task that sleeps for d and returns err, unless it is cancelled first.
func sleepThen(d time.Duration, err error) func(*loop.Task) error {
	return func(task *loop.Task) error {
		if cancelled := task.Sleep(d); cancelled != nil {
			return cancelled
		}
		return err
	}
}

// lingerThen returns a task that waits to be cancelled, takes d to clean up, and returns err.
func lingerThen(d time.Duration, err error) func(*loop.Task) error {
	return func(task *loop.Task) error {
		_ = task.Park()
		return task.Shield(func() error { return sleepThen(d, err)(task) })
	}
}

// reportedTo returns an option that appends what the error handler gets to errs.
func reportedTo(errs *[]error) loop.Option {
	return loop.WithErrorHandler(func(err error) { *errs = append(*errs, err) })
}

// spendBudget makes n waits that return at once.
func spendBudget(t *testing.T, task *loop.Task, n int) {
	t.Helper()
	for range n {
		testutil.Check(t, task.Checkpoint())
	}
}

// everyWait returns one call of each kind that waits. Unless it is cancelled, each ends by itself.
func everyWait(task *loop.Task) map[string]func() error {
	l := task.Loop()
	done, settle := loop.NewPromise[int](l)
	settle(1, nil)
	return map[string]func() error{
		"Sleep":      func() error { return task.Sleep(0) },
		"SleepUntil": func() error { return task.SleepUntil(l.Now()) },
		"Yield":      task.Yield,
		"Settle":     task.Settle,
		"Checkpoint": task.Checkpoint,
		"Park": func() error {
			l.CallSoon(task.Waker().Wake)
			return task.Park()
		},
		"Await":  func() error { return testutil.Second(done.Await(task)) },
		"Select": func() error { return testutil.Second(task.Select(done)) },
		"Alarm":  func() error { return l.After(0).Wait(task) },
		"Tick":   func() error { return testutil.Second(l.Interval(time.Second).Tick(task)) },
		"Group":  func() error { return task.Group(func(*loop.Group) error { return nil }) },
	}
}
