package loop_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestSleepThatIsOverTakesNoTime(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Check(t, errors.Join(task.Sleep(0), task.Sleep(math.MinInt64), task.SleepUntil(time.Time{})))
		wantVirtualTime(t, l, 0)
	})
}

func TestTaskWaitsAreNeverEarlyOnRealTime(t *testing.T) {
	const d = 900 * time.Microsecond
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		for name, wait := range map[string]func() error{
			"Sleep":      func() error { return task.Sleep(d) },
			"SleepUntil": func() error { return task.SleepUntil(time.Now().Add(d)) },
			"Timeout":    func() error { return task.Timeout(d, func() error { _ = task.Park(); return nil }) },
			"Alarm":      func() error { return l.After(d).Wait(task) },
			"Tick":       func() error { return testutil.Second(l.IntervalAt(l.Now().Add(d), d).Tick(task)) },
		} {
			time.Sleep(d) // makes any reading from the start of the turn stale
			start := time.Now()
			testutil.Check(t, wait())
			if took := time.Since(start); took < d {
				t.Errorf("%s took %v, want at least %v", name, took, d)
			}
		}
	}, loop.WithClock(nil))
}

func TestSleepThatTiesWithItsTimeoutSucceeds(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		testutil.Check(t, task.Timeout(time.Second, func() error { return task.Sleep(time.Second) }))
	})
}

func TestStrayWakeDoesNotCutASleepShort(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		l.CallLater(1, task.Waker().Wake)
		testutil.Check(t, task.Sleep(time.Second))
		wantVirtualTime(t, l, time.Second)
	})
}

func TestSleepForEverIsADeadlock(t *testing.T) {
	l := looptest.New(t)
	testutil.ErrorIs(t, l.RunTask(t.Context(), sleepThen(longestDuration, nil)), loop.ErrDeadlock)
	wantVirtualTime(t, l, 0)
}

func TestYieldResumesAtTheEndOfTheNextTurn(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	l.Go(func(task *loop.Task) error {
		defer events.Add("resumed")
		l.CallLater(0, func() {
			events.Add("timer")
			l.CallSoon(events.Func("ready"))
		})
		return errors.Join(l.Post(events.Func("posted")), task.Yield())
	})
	testutil.Check(t, l.RunOnce())
	events.Want(t)
	testutil.Check(t, l.RunOnce())
	events.Want(t, "posted", "timer", "ready", "resumed")
}

func TestSettleWaitsForAllThatIsReadyOrDueAndNothingElse(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		defer l.Hold("busy")()
		steps := 0
		l.Go(func(task *loop.Task) error {
			for ; steps < 10; steps++ {
				woken := l.CallLater(0, task.Waker().Wake)
				testutil.Check(t, errors.Join(task.Park(), task.Yield()))
				testutil.Equal(t, woken.Cancel(), false)
			}
			return task.Sleep(1)
		})
		l.CallSoon(task.Waker().Wake) // a stray wake is not the end of it
		testutil.Check(t, task.Settle())
		testutil.Equal(t, steps, 10)
		wantVirtualTime(t, l, 0)
	})
}

func TestSettlingTasksResumeOneAtATime(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	for _, name := range []string{"a", "b"} {
		l.Go(func(task *loop.Task) error {
			err := task.Settle()
			events.Add("%s", name)
			l.CallSoon(events.Func(name + "'s effect"))
			return err
		})
	}
	testutil.Check(t, l.RunFor(time.Second))
	events.Want(t, "a", "a's effect", "b", "b's effect")
}

func TestSleepWhoseDeadlineHasComeSucceedsThoughCancelledBeforeItsTimerFired(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		sleeper := l.Go(sleepThen(time.Hour, nil))
		l.CallLater(time.Second, func() {
			sleeper.Cancel()
			l.Clock().Advance(time.Hour)
		})
		testutil.Check(t, testutil.Second(sleeper.Await(task)))
	})
}

func TestDeadlineThatHasComeIsNotRoundedUp(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		l.Clock().Advance(1500 * time.Millisecond)
		past := l.Now().Add(-time.Millisecond)
		testutil.Check(t, task.Sleep(0))
		testutil.Check(t, task.SleepUntil(past))
		testutil.Check(t, l.After(0).Wait(task))
		testutil.Must(l.IntervalAt(past, time.Hour).Tick(task))
		testutil.Equal(t, task.Timeout(0, task.Park), loop.ErrElapsed)
		testutil.Equal(t, task.TimeoutAt(past, task.Park), loop.ErrElapsed)
		l.CallAt(past, task.Waker().Wake)
		testutil.Check(t, task.Park())
		wantVirtualTime(t, l, 1500*time.Millisecond)

		testutil.Check(t, task.Sleep(1))
		wantVirtualTime(t, l, 2*time.Second)
	}, loop.WithResolution(time.Second))
}

func TestAlarmCountsFromItsMakingAndStaysReady(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		a := l.After(3 * time.Second)
		wantNoTimer(t, l)
		testutil.Check(t, task.Sleep(time.Second))
		testutil.Equal(t, a.Ready(), false)
		testutil.Check(t, errors.Join(a.Wait(task), a.Wait(task)))
		wantVirtualTime(t, l, 3*time.Second)
		a.Reset(time.Second)
		testutil.Equal(t, a.Ready(), false)
		wantNoTimer(t, l)
	})
}

func TestAlarmsWaitersFollowAReset(t *testing.T) {
	for _, c := range []struct {
		name            string
		resetAt, to, at time.Duration
	}{{"later", 5, 20, 20}, {"earlier", 5, 7, 7}, {"into the past", 5, 1, 5}, {"as it goes off", 10, 20, 20}} {
		t.Run(c.name, func(t *testing.T) {
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				a, to := l.After(10), l.Now().Add(c.to)
				wait := func(task *loop.Task) error {
					defer wantVirtualTime(t, l, c.at)
					return a.Wait(task)
				}
				testutil.Check(t, task.Group(func(g *loop.Group) error {
					g.Go(wait)
					l.CallSoon(func() { l.CallLater(c.resetAt, func() { a.ResetAt(to) }) })
					return wait(task)
				}))
			})
		})
	}
}

func TestAlarmKeepsItsTimerUntilTheLastWaiterLeaves(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		a := l.After(time.Hour)
		other := l.Go(a.Wait)
		testutil.Equal(t, task.Timeout(time.Minute, func() error { return a.Wait(task) }), loop.ErrElapsed)
		left, _ := l.NextTimeout()
		testutil.Equal(t, left, 59*time.Minute)
		other.Cancel()
		testutil.Check(t, task.Settle())
		wantNoTimer(t, l)
	})
}

// wantTicks checks the times that the next ticks were scheduled for, counted from the clock's start.
func wantTicks(t *testing.T, task *loop.Task, iv *loop.Interval, want ...time.Duration) {
	t.Helper()
	l := task.Loop()
	start := l.Now().Add(-l.Clock().Elapsed())
	for _, due := range want {
		before := l.Clock().Elapsed()
		testutil.Equal(t, testutil.Must(iv.Tick(task)).Sub(start), due)
		wantVirtualTime(t, l, max(before, due))
	}
}

func TestIntervalTicksAtOnceAndThenEveryPeriod(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		wantTicks(t, task, l.Interval(5*time.Second), 0, 5*time.Second, 10*time.Second)
		wantNoTimer(t, l)
	})
}

func TestTickIsMissedOnlyWhenMoreThan5msLate(t *testing.T) {
	const period, slack = 100 * time.Millisecond, 5 * time.Millisecond
	for _, c := range []struct {
		missed     loop.MissedTickBehavior
		late, next time.Duration
	}{
		{loop.Burst, 3 * period, period},
		{loop.Delay, slack, period},
		{loop.Delay, slack + 1, period + slack + 1},
		{loop.Skip, slack + 1, period},
		{loop.Skip, 3*period - 1, 3 * period},
		{loop.Skip, 3 * period, 4 * period},
	} {
		t.Run(fmt.Sprint(c.missed, c.late), func(t *testing.T) {
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				iv := l.Interval(period)
				iv.SetMissedTickBehavior(c.missed)
				testutil.Check(t, task.Sleep(c.late))
				wantTicks(t, task, iv, 0, c.next, c.next+period)
			})
		})
	}
}

func TestEachResetRestartsTheSchedule(t *testing.T) {
	for first, reset := range map[time.Duration]func(*loop.Interval, time.Time){
		13: func(iv *loop.Interval, _ time.Time) { iv.Reset() },
		3:  func(iv *loop.Interval, _ time.Time) { iv.ResetImmediately() },
		5:  func(iv *loop.Interval, _ time.Time) { iv.ResetAfter(2) },
		44: func(iv *loop.Interval, start time.Time) { iv.ResetAt(start.Add(44)) },
	} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			iv, start := l.Interval(10), l.Now()
			l.CallLater(3, func() { reset(iv, start) })
			wantTicks(t, task, iv, 0, first, first+10)
		})
	}
}

func TestCancelledTickConsumesNone(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		iv := l.Interval(10)
		tick := func() error { return testutil.Second(iv.Tick(task)) }
		inCancelledScope(t, task, func() { testutil.Equal(t, tick(), context.Canceled) })
		wantTicks(t, task, iv, 0)
		testutil.Equal(t, task.Timeout(5, tick), loop.ErrElapsed)
		wantNoTimer(t, l)
		wantTicks(t, task, iv, 10)
	})
}

func TestEachTickGoesToOneOfSeveralWaiters(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	iv := l.IntervalAt(l.Now().Add(time.Second), time.Second)
	for i := range 3 {
		l.Go(func(task *loop.Task) error {
			_, err := iv.Tick(task)
			events.Add("%d at %v", i, l.Clock().Elapsed())
			return err
		})
	}
	testutil.Check(t, l.RunFor(time.Minute))
	events.Want(t, "0 at 1s", "1 at 2s", "2 at 3s")
}

func TestIntervalDoesNotDriftUnderACoarseResolution(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		iv := l.Interval(1500 * time.Microsecond)
		for range 101 {
			testutil.Must(iv.Tick(task))
		}
		wantVirtualTime(t, l, 150*time.Millisecond)
	}, loop.WithResolution(time.Millisecond))
}

func TestIntervalRefusesNonsense(t *testing.T) {
	l := looptest.New(t)
	testutil.Panics(t, "must be positive", func() { l.Interval(0) })
	testutil.Panics(t, "must be positive", func() { l.IntervalAt(l.Now(), -1) })
	testutil.Panics(t, "unknown", func() { l.Interval(1).SetMissedTickBehavior(9) })
}
