package loop_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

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
