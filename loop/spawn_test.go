package loop_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func panicDeepInATask(*loop.Task) error { panic("boom") }

func TestUnawaitedPanicIsReportedWithItsOwnStack(t *testing.T) {
	withValue := func(task *loop.Task) (int, error) { return 0, panicDeepInATask(task) }
	var reported []error
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		l.Go(panicDeepInATask)
		loop.Spawn(l, withValue)
		testutil.Check(t, task.Group(func(g *loop.Group) error {
			loop.SpawnIn(g, withValue)
			return nil
		}))
	}, reportedTo(&reported))
	testutil.Equal(t, len(reported), 3)
	for _, err := range reported {
		wantPanicError(t, err, "boom")
		testutil.Contains(t, err, "panicDeepInATask")
	}
}

func TestFailureOfGoIsReportedUnlessSomebodyReceivesIt(t *testing.T) {
	type future = *loop.Future[struct{}]
	for _, c := range []struct {
		name     string
		use      func(*loop.Task, future) error
		err      error
		reported int
	}{
		{"ignored", func(*loop.Task, future) error { return nil }, nil, 1},
		{"awaited", func(task *loop.Task, f future) error { return testutil.Second(f.Await(task)) }, errDiskFull, 0},
		{"OnDone", func(_ *loop.Task, f future) error { f.OnDone(func(struct{}, error) {}); return nil }, nil, 0},
		{"WaitFor", func(task *loop.Task, f future) error { return testutil.Second(loop.WaitFor(task, time.Hour, f)) }, errDiskFull, 0},
		{"given up on", func(task *loop.Task, f future) error {
			return task.Timeout(time.Millisecond, func() error { return testutil.Second(f.Await(task)) })
		}, loop.ErrElapsed, 1},
		{"selected, not taken", func(task *loop.Task, f future) error { return testutil.Second(task.Select(f)) }, nil, 1},
		{"selected and taken", func(task *loop.Task, f future) error {
			_, _ = task.Select(f)
			return testutil.Second(f.Await(task))
		}, errDiskFull, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			var reported []error
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				testutil.Equal(t, c.use(task, l.Go(sleepThen(time.Second, errDiskFull))), c.err)
				testutil.Check(t, task.Sleep(time.Minute))
				testutil.Equal(t, len(reported), c.reported)
			}, reportedTo(&reported))
		})
	}
}

func TestAwaitThatBeginsWithAYieldStillReceivesTheFailure(t *testing.T) {
	fail := func(*loop.Task) error { return errDiskFull }
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		spendBudget(t, task, waitBudget)
		testutil.Equal(t, testutil.Second(l.Go(fail).Await(task)), errDiskFull)

		var sameTurn *loop.Future[struct{}]
		waiter := l.Go(func(task *loop.Task) error {
			spendBudget(t, task, waitBudget)
			return testutil.Second(sameTurn.Await(task))
		})
		sameTurn = l.Go(fail)
		testutil.Equal(t, testutil.Second(waiter.Await(task)), errDiskFull)
	})
}

func TestFailureIsReportedWhileAnotherTaskKeepsRunningOutOfBudget(t *testing.T) {
	var reported []error
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		l.Go(func(*loop.Task) error { return errDiskFull })
		spendBudget(t, task, 5*waitBudget)
		testutil.Equal(t, len(reported), 1)
	}, reportedTo(&reported))
}

func TestOnlyATrueCancellationGoesUnreported(t *testing.T) {
	wrapped := fmt.Errorf("reading: %w", context.Canceled)
	for _, c := range []struct {
		name     string
		cancel   bool
		err      error
		reported int
	}{
		{"plain", true, context.Canceled, 0},
		{"wrapped and joined", true, errors.Join(wrapped, context.Canceled), 0},
		{"in a scope that is not cancelled", false, context.Canceled, 1},
		{"joined with a failure", true, fmt.Errorf("both: %w", errors.Join(wrapped, errDiskFull)), 1},
		{"a panic's value", true, &loop.PanicError{Value: context.Canceled}, 1},
		{"ErrClosed", true, loop.ErrClosed, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			var reported []error
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				f := l.Go(func(task *loop.Task) error {
					testutil.Equal(t, task.IsCancellation(c.err), c.reported == 0)
					return c.err
				})
				if c.cancel {
					f.Cancel()
				}
				testutil.Check(t, task.Settle())
				testutil.Equal(t, len(reported), c.reported)
				testutil.Equal(t, testutil.Second(f.Await(task)), c.err)
			}, reportedTo(&reported))
		})
	}
}

func TestSpawnKeepsItsErrorUntilAsked(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		f := loop.Spawn(l, func(*loop.Task) (int, error) { return 3, errDiskFull })
		testutil.Check(t, task.Sleep(time.Hour))
		n, err := f.Await(task)
		testutil.Equal(t, n, 3)
		testutil.Equal(t, err, errDiskFull)
	})
}

func TestUnreceivedFailureCancelsMainAndEndsRunTask(t *testing.T) {
	l := looptest.New(t)
	l.Go(sleepThen(time.Second, errDiskFull))
	testutil.Equal(t, l.RunTask(t.Context(), lingerThen(time.Second, context.Canceled)), errDiskFull)
	wantVirtualTime(t, l, 2*time.Second)
	testutil.Check(t, l.RunTask(t.Context(), sleepThen(time.Second, nil)))
}

func TestGoInheritsNoScope(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		var f *loop.Future[struct{}]
		inCancelledScope(t, task, func() { f = l.Go(sleepThen(time.Second, nil)) })
		testutil.Check(t, testutil.Second(f.Await(task)))
	})
}

func TestStartingANilFunctionPanicsAtTheCall(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Panics(t, "nil function", func() { l.Go(nil) })
		testutil.Panics(t, "nil function", func() { loop.Spawn[int](l, nil) })
		testutil.Panics(t, "nil function", func() { _, _ = loop.Submit[int](t.Context(), l, nil) })
		testutil.Check(t, task.Group(func(g *loop.Group) error {
			testutil.Panics(t, "nil function", func() { g.Go(nil) })
			return nil
		}))
	})
}
