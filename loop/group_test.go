package loop_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestGroupResult(t *testing.T) {
	type tasks = []func(*loop.Task) error
	nothing := func(*loop.Task) error { return nil }
	for _, c := range []struct {
		name     string
		body     func(*loop.Task) error
		children tasks
		cancelAt time.Duration // by Group.Cancel; the scope around the group is cancelled at 50
		want     []error
		at       time.Duration
	}{
		{name: "empty", body: nothing},
		{name: "waits for the children", body: nothing, children: tasks{sleepThen(3, nil), sleepThen(1, nil)}, at: 3},
		{name: "waits for the body", body: sleepThen(3, nil), children: tasks{sleepThen(1, nil)}, at: 3},
		{name: "a child's failure cancels the rest", body: sleepThen(9, nil),
			children: tasks{sleepThen(9, nil), sleepThen(1, errDiskFull)}, want: []error{errDiskFull}, at: 1},
		{name: "the body's failure cancels the rest", body: sleepThen(1, errDiskFull),
			children: tasks{lingerThen(2, context.Canceled)}, want: []error{errDiskFull}, at: 3},
		{name: "failures are joined in order", body: nothing,
			children: tasks{lingerThen(2, errNoRoute), sleepThen(1, errDiskFull)}, want: []error{errDiskFull, errNoRoute}, at: 3},
		{name: "a stray context.Canceled is a failure", body: sleepThen(9, nil),
			children: tasks{sleepThen(1, context.Canceled)}, want: []error{context.Canceled}, at: 1},
		{name: "Cancel is no failure", body: sleepThen(9, nil), children: tasks{lingerThen(2, context.Canceled)}, cancelAt: 1, at: 3},
		{name: "cancelled from outside", body: nothing, children: tasks{lingerThen(2, nil)}, want: []error{context.Canceled}, at: 52},
		{name: "a failure outranks outer cancellation", body: sleepThen(99, nil),
			children: tasks{lingerThen(2, errDiskFull)}, want: []error{errDiskFull}, at: 52},
	} {
		t.Run(c.name, func(t *testing.T) {
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				var err error
				testutil.Check(t, task.Timeout(50, func() error {
					err = task.Group(func(g *loop.Group) error {
						for _, child := range c.children {
							g.Go(child)
						}
						if c.cancelAt > 0 {
							l.CallLater(c.cancelAt, g.Cancel)
						}
						return c.body(task)
					})
					return nil
				}))
				testutil.Equal(t, fmt.Sprint(err), fmt.Sprint(errors.Join(c.want...)))
				for _, want := range c.want {
					testutil.ErrorIs(t, err, want)
				}
				wantVirtualTime(t, l, c.at)
			})
		})
	}
}

func TestTimeoutReachesNestedGroups(t *testing.T) {
	var nest func(depth int) func(*loop.Task) error
	nest = func(depth int) func(*loop.Task) error {
		if depth == 0 {
			return (*loop.Task).Park
		}
		return func(task *loop.Task) error {
			return task.Group(func(g *loop.Group) error {
				g.Go(nest(depth - 1))
				return nest(depth - 1)(task)
			})
		}
	}
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Equal(t, task.Timeout(time.Second, func() error { return nest(5)(task) }), loop.ErrElapsed)
		testutil.Equal(t, l.Stats().Tasks, 1)
	})
}

func TestChildIsInTheGroupsScopeWhereverItIsStarted(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Check(t, task.Group(func(g *loop.Group) error {
			inCancelledScope(t, task, func() { g.Go(sleepThen(2, nil)) })
			l.CallLater(1, func() { g.Go(sleepThen(4, nil)) }) // while the group is joining
			return nil
		}))
		wantVirtualTime(t, l, 5)

		testutil.Check(t, task.Group(func(g *loop.Group) error {
			g.Cancel()
			return task.Shield(func() error {
				g.Go(sleepThen(time.Hour, errDiskFull))
				return nil
			})
		}))
		wantVirtualTime(t, l, 5)
	})
}

func TestChildsPanicIsAFailureOfTheGroup(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		wantPanicError(t, task.Group(func(g *loop.Group) error {
			g.Go(panicDeepInATask)
			return task.Park()
		}), "boom")
	})
}

func TestPanicInTheBodyEndsTheChildrenFirst(t *testing.T) {
	var reported []error
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		_, err := l.Go(func(task *loop.Task) error {
			return task.Group(func(g *loop.Group) error {
				g.Go(lingerThen(time.Second, errDiskFull))
				return panicDeepInATask(task)
			})
		}).Await(task)
		wantPanicError(t, err, "boom")
		testutil.Contains(t, err, "panicDeepInATask")
		wantVirtualTime(t, l, time.Second)
	}, reportedTo(&reported))
	testutil.Equal(t, fmt.Sprint(reported), "[disk full]")
}

func TestGoexitInAGroupLeavesNothingAfterClose(t *testing.T) {
	exit := func(*loop.Task) error { runtime.Goexit(); return nil }
	for _, c := range [][2]func(*loop.Task) error{{exit, (*loop.Task).Park}, {(*loop.Task).Park, exit}} {
		l := looptest.New(t)
		testutil.Equal(t, testutil.OnGoroutine(func() {
			_ = l.RunTask(t.Context(), func(task *loop.Task) error {
				return task.Group(func(g *loop.Group) error {
					g.Go(lingerThen(time.Second, nil))
					g.Go(c[0])
					return c[1](task)
				})
			})
		}), false)
		testutil.Check(t, l.Close())
		wantVirtualTime(t, l, time.Second)
	}
}

func TestSpawnInKeepsItsErrorAndItsCancellationToItself(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		var failed, cancelled *loop.Future[int]
		testutil.Check(t, task.Group(func(g *loop.Group) error {
			failed = loop.SpawnIn(g, func(*loop.Task) (int, error) { return 0, errDiskFull })
			cancelled = loop.SpawnIn(g, func(task *loop.Task) (int, error) { return 0, task.Park() })
			cancelled.Cancel()
			loop.SpawnIn(g, func(task *loop.Task) (int, error) { return 0, task.Sleep(time.Second) })
			return nil
		}))
		wantVirtualTime(t, l, time.Second)
		testutil.Equal(t, testutil.Second(failed.Await(task)), errDiskFull)
		testutil.Equal(t, testutil.Second(cancelled.Await(task)), context.Canceled)
	})
}

func TestGroupThatHasEndedTakesNoTask(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		var ended *loop.Group
		testutil.Check(t, task.Group(func(g *loop.Group) error { ended = g; return nil }))
		testutil.Panics(t, "has ended", func() { ended.Go(sleepThen(0, nil)) })
		ended.Cancel()
		testutil.Check(t, task.Sleep(time.Second))
	})
}
