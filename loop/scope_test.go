package loop_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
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
