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
