package loop_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestTaskYieldsAfter128WaitsThatDidNotSuspend(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		count := func(name string, wait func() error) {
			testutil.Check(t, task.Shield(task.Yield))
			n, yieldedAt := 0, 0
			l.CallSoon(func() { yieldedAt = n })
			for ; n < 2*waitBudget; n++ {
				_ = wait()
			}
			if yieldedAt != waitBudget {
				t.Errorf("%s: yielded after %d calls, want %d", name, yieldedAt, waitBudget)
			}
		}
		for name, wait := range everyWait(task) {
			inCancelledScope(t, task, func() { count(name+", cancelled", wait) })
			if name != "Yield" && name != "Settle" && name != "Park" { // those always suspend
				count(name, wait)
			}
		}
	})
}

func TestYieldForBudgetComesBeforeTheOperation(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		iv := l.Interval(time.Hour)
		testutil.Equal(t, task.Timeout(0, func() error {
			spendBudget(t, task, waitBudget)
			return testutil.Second(iv.Tick(task))
		}), loop.ErrElapsed)
		testutil.Equal(t, iv.Ready(), true)
	})
}

func TestWakerIsGoodForOnePark(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		w := task.Waker()
		testutil.Equal(t, task.Waker(), w)
		l.CallLater(1, w.Wake)
		l.CallLater(1, w.Wake)
		l.CallLater(2, w.Wake)
		l.CallLater(2, loop.Waker{}.Wake)
		testutil.Check(t, task.Park())
		testutil.Equal(t, task.Waker() == w, false)
		testutil.Equal(t, task.Timeout(time.Second, task.Park), loop.ErrElapsed)
	})
}

func TestWakeBeforeParkIsKept(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		task.Waker().Wake()
		testutil.Check(t, task.Park())
	})
}

func TestWakerOfAnEndedTaskDoesNotWakeItsSuccessor(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		w := testutil.Must(loop.Spawn(l, func(task *loop.Task) (loop.Waker, error) { return task.Waker(), nil }).Await(task))
		l.CallLater(1, w.Wake)
		testutil.Equal(t, testutil.Second(loop.WaitFor(task, time.Second, l.Go((*loop.Task).Park))), loop.ErrElapsed)
	})
}

func TestParkSucceedsIfWokenByTheTimeItResumes(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Check(t, task.Group(func(g *loop.Group) error {
			l.CallSoon(g.Cancel)
			l.CallSoon(task.Waker().Wake)
			testutil.Equal(t, task.Park(), nil)
			testutil.Equal(t, task.Park(), context.Canceled)
			return nil
		}))
	})
}

func TestSelectReturnsTheLowestReadyIndexAndConsumesNothing(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		late, iv := l.After(time.Hour), l.IntervalAt(l.Now().Add(time.Second), time.Hour)
		f, settle := loop.NewPromise[int](l)
		l.CallLater(time.Second, func() { settle(1, nil) }) // wakes the task before the interval does
		for range 2 {
			testutil.Equal(t, testutil.Must(task.Select(late, nil, iv, iv, f)), 2)
			wantVirtualTime(t, l, time.Second)
			wantNoTimer(t, l)
		}
	})
}

func TestCancelledSelectUnsubscribesFromEverySource(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		c := &Countdown{left: 1}
		for _, sources := range [][]loop.Awaitable{{c, l.After(time.Hour)}, nil} {
			testutil.Equal(t, task.Timeout(time.Second, func() error {
				i, err := task.Select(sources...)
				testutil.Equal(t, i, -1)
				return err
			}), loop.ErrElapsed)
		}
		testutil.Equal(t, len(c.waiters), 0)
		wantNoTimer(t, l)
	})
}

func TestChosenSourcesCallSucceedsOnceDespiteCancellationAndBudget(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		f, settle := loop.NewPromise[int](l)
		settle(1, nil)
		alarm, iv, custom := l.After(0), l.Interval(time.Hour), &Countdown{}
		for source, call := range map[loop.Awaitable]func(*loop.Task) error{
			f:      func(task *loop.Task) error { return testutil.Second(f.Await(task)) },
			iv:     func(task *loop.Task) error { return testutil.Second(iv.Tick(task)) },
			alarm:  alarm.Wait,
			custom: (*loop.Task).Checkpoint,
		} {
			testutil.Check(t, task.Group(func(g *loop.Group) error {
				testutil.Check(t, task.Yield())
				spendBudget(t, task, waitBudget-1)
				testutil.Equal(t, testutil.Must(task.Select(source)), 0)
				yielded := false
				l.CallSoon(func() { yielded = true })
				g.Cancel()
				testutil.Equal(t, call(task), nil)
				testutil.Equal(t, yielded, false)
				testutil.Equal(t, call(task), context.Canceled)
				return nil
			}))
		}
	})
}

func TestSelectWaivesNothingForAnotherWait(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		for name, wait := range everyWait(task) {
			testutil.Check(t, task.Group(func(g *loop.Group) error {
				testutil.Must(task.Select(l.After(0)))
				g.Cancel()
				if err := wait(); err == nil && name != "Checkpoint" { // which cannot tell whose it is
					t.Errorf("%s succeeded in a cancelled scope", name)
				}
				return nil
			}))
		}
	})
}

func TestSourceThatTiesWithATimeoutIsSelected(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		alarm := l.After(time.Second)
		testutil.Check(t, task.Timeout(time.Second, func() error {
			testutil.Equal(t, testutil.Must(task.Select(alarm)), 0)
			return alarm.Wait(task)
		}))
	})
}
