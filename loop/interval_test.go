package loop_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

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
