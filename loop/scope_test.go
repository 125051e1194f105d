package loop_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestEveryWaitFailsInACancelledScope(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		inCancelledScope(t, task, func() {
			for name, wait := range everyWait(task) {
				for range 2 {
					if err := wait(); err != context.Canceled {
						t.Errorf("%s: got %v, want context.Canceled", name, err)
					}
				}
			}
			testutil.Equal(t, task.Sleep(time.Hour), context.Canceled)
			wantNoTimer(t, l)
		})
		wantVirtualTime(t, l, 0)
	})
}

func TestShieldHidesOuterCancellationUntilItReturns(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Equal(t, task.Timeout(time.Second, func() error {
			for range 2 { // cancelled during the first, and before the second
				testutil.Check(t, task.Shield(func() error { return task.Sleep(time.Minute) }))
				testutil.Equal(t, task.Checkpoint(), context.Canceled)
			}
			return task.Park()
		}), loop.ErrElapsed)
		wantVirtualTime(t, l, 2*time.Minute)
	})
}

func TestScopesInsideAShieldWorkAsUsual(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		inCancelledScope(t, task, func() {
			testutil.Check(t, task.Shield(func() error {
				testutil.Equal(t, task.Timeout(time.Second, task.Park), loop.ErrElapsed)
				return task.Group(func(g *loop.Group) error {
					g.Go(sleepThen(time.Second, nil))
					return nil
				})
			}))
		})
		wantVirtualTime(t, l, 2*time.Second)
	})
}

func TestContextEndsWithTheInnermostScope(t *testing.T) {
	var whole context.Context
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		whole = task.Context()
		var left context.Context
		testutil.Check(t, task.Timeout(time.Second, func() error {
			left = task.Context()
			return nil
		}))
		testutil.Equal(t, left.Err(), context.Canceled)

		testutil.Check(t, task.Timeout(time.Second, func() error {
			timed := task.Context()
			testutil.Equal(t, timed.Err(), nil)
			return task.Shield(func() error {
				shielded := task.Context()
				err := task.Sleep(time.Minute)
				testutil.Equal(t, timed.Err(), context.Canceled)
				testutil.Equal(t, shielded.Err(), nil)
				return err
			})
		}))
		inCancelledScope(t, task, func() { testutil.Equal(t, task.Context().Err(), context.Canceled) })
		testutil.Equal(t, task.Context(), whole)
		testutil.Equal(t, whole.Err(), nil)
	})
	testutil.Equal(t, whole.Err(), context.Canceled)
}

func TestContextHasRunTasksValuesAndNoDeadline(t *testing.T) {
	type key struct{}
	ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), key{}, "tenant"), time.Hour)
	defer cancel()
	l := looptest.New(t)
	child := l.Go(func(task *loop.Task) error {
		return task.Timeout(time.Second, func() error {
			_, hasDeadline := task.Context().Deadline()
			testutil.Equal(t, hasDeadline, false)
			testutil.Equal(t, task.Context().Value(key{}), "tenant")
			cancel() // reaches main alone
			return task.Context().Err()
		})
	})
	testutil.ErrorIs(t, l.RunTask(ctx, (*loop.Task).Park), context.Canceled)
	testutil.Equal(t, child.Ready(), true)
}
