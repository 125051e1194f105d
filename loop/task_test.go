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

// An ending is a way for a task to end, and a check of the result it leaves.
type ending struct {
	name  string
	end   func(waitErr error) (int, error)
	check func(t *testing.T, value int, err, waitErr error)
}

var endings = []ending{
	{"value", func(error) (int, error) { return 7, nil }, func(t *testing.T, value int, err, _ error) {
		testutil.Equal(t, value, 7)
		testutil.Equal(t, err, nil)
	}},
	{"the wait's error", func(err error) (int, error) { return 0, err }, func(t *testing.T, _ int, err, waitErr error) {
		testutil.Equal(t, err, waitErr)
	}},
	{"failure", func(error) (int, error) { return 0, errDiskFull }, func(t *testing.T, _ int, err, _ error) {
		testutil.Equal(t, err, errDiskFull)
	}},
	{"panic", func(error) (int, error) { panic("boom") }, func(t *testing.T, _ int, err, _ error) {
		wantPanicError(t, err, "boom")
	}},
	{"Goexit", func(error) (int, error) { runtime.Goexit(); return 0, nil }, func(t *testing.T, _ int, err, _ error) {
		testutil.Contains(t, err, "Goexit")
	}},
}

func TestEveryEndingAtEveryMomentOfCancellation(t *testing.T) {
	// The task yields once, sleeps until 1s, and ends.
	moments := []struct {
		name      string
		cancel    func(l *loop.Loop, cancel func())
		ownCancel bool
		waitErr   error
		cancelled bool
	}{
		{name: "never", cancel: func(*loop.Loop, func()) {}},
		{name: "before it starts", cancel: func(_ *loop.Loop, c func()) { c() }, waitErr: context.Canceled, cancelled: true},
		{name: "while it yields", cancel: (*loop.Loop).CallSoon, waitErr: context.Canceled, cancelled: true},
		{name: "while it waits", cancel: func(l *loop.Loop, c func()) { l.CallLater(time.Millisecond, c) }, waitErr: context.Canceled, cancelled: true},
		{name: "just before its event", cancel: func(l *loop.Loop, c func()) { l.CallLater(time.Second, c) }, cancelled: true},
		{name: "just after its event", cancel: func(l *loop.Loop, c func()) {
			l.CallLater(time.Millisecond, func() { l.CallLater(999*time.Millisecond, c) })
		}, cancelled: true},
		{name: "while it runs", cancel: func(*loop.Loop, func()) {}, ownCancel: true, cancelled: true},
		{name: "after it ended", cancel: func(l *loop.Loop, c func()) { l.CallLater(2*time.Second, c) }},
	}
	for _, e := range endings {
		for _, m := range moments {
			t.Run(e.name+"/"+m.name, func(t *testing.T) {
				l := looptest.New(t)
				var events testutil.Events
				var f *loop.Future[int]
				f = loop.Spawn(l, func(task *loop.Task) (int, error) {
					defer events.Add("deferred")
					_ = task.Yield()
					err := task.Sleep(time.Second)
					testutil.Equal(t, err, m.waitErr)
					if m.ownCancel {
						f.Cancel()
					}
					testutil.Equal(t, task.Context().Err() != nil, m.cancelled)
					return e.end(err)
				})
				f.OnDone(func(value int, err error) {
					events.Add("done")
					e.check(t, value, err, m.waitErr)
				})
				m.cancel(l, f.Cancel)

				returned := testutil.OnGoroutine(func() { testutil.Equal(t, l.RunFor(time.Minute), nil) })
				testutil.Equal(t, returned, e.name != "Goexit")
				testutil.Check(t, l.RunFor(time.Minute))
				events.Want(t, "deferred", "done")
				testutil.Equal(t, l.Stats().Tasks, 0)
			})
		}
	}
}

func TestNewTaskFirstRunsInTheNextReadyPhase(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	l.CallSoon(func() {
		l.CallSoon(events.Func("before"))
		l.Go(func(*loop.Task) error { events.Add("task"); return nil })
		l.CallSoon(events.Func("after"))
	})
	testutil.Check(t, l.RunOnce())
	events.Want(t)
	testutil.Check(t, l.RunOnce())
	events.Want(t, "before", "task", "after")
}

func TestCurrentIsTheRunningTaskAndNilElsewhere(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		seen := task
		l.CallSoon(func() { seen = l.Current() })
		testutil.Check(t, task.Yield())
		testutil.Equal(t, seen, nil)
		testutil.Equal(t, l.Current(), task)
	})
}

func TestWaitingOnATaskThatIsNotRunningPanics(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		waits := everyWait(task)
		waits["Timeout"] = func() error { return task.Timeout(0, func() error { return nil }) }
		waits["Shield"] = func() error { return task.Shield(func() error { return nil }) }
		misuse := func() {
			for _, wait := range waits {
				testutil.Panics(t, "not the running one", func() { _ = wait() })
			}
		}
		l.CallSoon(misuse)
		var ended *loop.Task
		testutil.Check(t, testutil.Second(l.Go(func(other *loop.Task) error {
			ended = other
			misuse()
			return nil
		}).Await(task)))
		testutil.Panics(t, "not the running one", func() { _ = ended.Sleep(1) })
	})
}

func TestTasksRunOnALockedThread(t *testing.T) {
	l := looptest.New(t)
	run := func() {
		testutil.Equal(t, l.RunTask(t.Context(), func(task *loop.Task) error {
			return testutil.Second(l.Go(sleepThen(time.Second, nil)).Await(task))
		}), nil)
	}
	run()
	testutil.OnGoroutine(func() { // a coroutine kept from the first run would be fatal here
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		run()
	})
	run()
	wantVirtualTime(t, l, 3*time.Second)
}

func TestTaskMayLockItsThreadBetweenWaits(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		runtime.LockOSThread()
		runtime.Gosched()
		runtime.UnlockOSThread()
		testutil.Check(t, task.Sleep(time.Second))
	})
}

func TestMoreTasksThanThePoolKeeps(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		for range 2 {
			testutil.Check(t, task.Group(func(g *loop.Group) error {
				for range 1500 {
					g.Go(func(task *loop.Task) error {
						return task.Timeout(time.Hour, func() error { return task.Sleep(time.Second) })
					})
				}
				return nil
			}))
		}
		wantVirtualTime(t, l, 2*time.Second)
	})
}

func TestTheLargestDurationMeansNeverInEveryTaskCall(t *testing.T) {
	const year = 365 * 24 * time.Hour
	farOff := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, resolution := range []time.Duration{0, time.Millisecond} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			testutil.Check(t, task.Sleep(time.Second)) // so that a plain sum would overflow
			never, _ := loop.NewPromise[int](l)
			alarm := func(reset func(*loop.Alarm)) error {
				a := l.After(0)
				reset(a)
				return a.Wait(task)
			}
			ticks := func(iv *loop.Interval, reset func(*loop.Interval)) error {
				testutil.Check(t, testutil.Second(iv.Tick(task)))
				reset(iv)
				return testutil.Second(iv.Tick(task))
			}
			late := func(b loop.MissedTickBehavior) error {
				iv := l.IntervalAt(l.Now().Add(-time.Second), longestDuration)
				iv.SetMissedTickBehavior(b)
				return ticks(iv, func(*loop.Interval) {})
			}
			for name, wait := range map[string]func() error{
				"Sleep":          func() error { return task.Sleep(longestDuration) },
				"SleepUntil":     func() error { return task.SleepUntil(farOff) },
				"Timeout":        func() error { return task.Timeout(longestDuration, task.Park) },
				"TimeoutAt":      func() error { return task.TimeoutAt(farOff, task.Park) },
				"WaitFor":        func() error { return testutil.Second(loop.WaitFor(task, longestDuration, never)) },
				"After":          func() error { return l.After(longestDuration).Wait(task) },
				"Alarm.Reset":    func() error { return alarm(func(a *loop.Alarm) { a.Reset(longestDuration) }) },
				"Alarm.ResetAt":  func() error { return alarm(func(a *loop.Alarm) { a.ResetAt(farOff) }) },
				"IntervalAt":     func() error { return testutil.Second(l.IntervalAt(farOff, 1).Tick(task)) },
				"Interval.Reset": func() error { return ticks(l.Interval(longestDuration), (*loop.Interval).Reset) },
				"Interval.ResetAfter": func() error {
					return ticks(l.Interval(1), func(iv *loop.Interval) { iv.ResetAfter(longestDuration) })
				},
				"Burst": func() error { return late(loop.Burst) },
				"Delay": func() error { return late(loop.Delay) },
				"Skip":  func() error { return late(loop.Skip) },
			} {
				start := l.Now()
				if err := task.Timeout(year, wait); err != loop.ErrElapsed || l.Since(start) != year {
					t.Errorf("%s: %v after %v, want it to outlast a year", name, err, l.Since(start))
				}
			}
		}, loop.WithResolution(resolution))
	}
}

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
