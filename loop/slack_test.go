package loop

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

func pausedLoop(t *testing.T) *Loop {
	l := testutil.Must(New(WithClock(NewFakeClock())))
	t.Cleanup(func() { testutil.Check(t, l.Close()) })
	return l
}

func (l *Loop) nextWakeUp() time.Duration {
	return time.Duration(l.timers.sharedWakeUp(l.timers.next()))
}

func TestWakeUpIsPutOffOnlyToJoinAnotherTimer(t *testing.T) {
	const ms, us = time.Millisecond, time.Microsecond
	for _, c := range []struct {
		delays []time.Duration
		want   time.Duration
	}{
		{[]time.Duration{25 * ms}, 25 * ms},
		{[]time.Duration{25 * ms, 25*ms + 300*us, 25*ms + 700*us, 25*ms + 800*us}, 25*ms + 700*us},
		{[]time.Duration{time.Hour, time.Hour + 900*us, time.Hour + 1001*us}, time.Hour + 900*us},
		{[]time.Duration{ms, ms + 32*us}, ms},
		{[]time.Duration{-time.Hour, us}, 0},
	} {
		l := pausedLoop(t)
		for _, d := range c.delays {
			l.CallLater(d, func() {})
		}
		testutil.Equal(t, l.nextWakeUp(), c.want)
	}
}

func TestSharedWakeUpKeepsEveryTimerWithinItsSlack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		l := pausedLoop(t)
		type setting struct{ when, slack time.Duration }
		live := map[*Timer]setting{}
		base := time.Duration(random.Int64N(int64(50 * time.Millisecond)))
		draw := func() time.Duration { return base + time.Duration(random.Int64N(int64(3*time.Millisecond))) }
		for range 1 + random.IntN(60) {
			d := draw()
			tm := l.CallLater(d, func() {})
			l.timers.next() // so that it is in the heap
			switch random.IntN(20) {
			case 0:
				l.CallAt(l.Now().Add(d), func() {})
				live[new(Timer)] = setting{d, 0}
			case 1, 2, 3:
				d = draw()
				tm.Reset(d)
			case 4, 5, 6:
				tm.Cancel()
				continue
			}
			live[tm] = setting{d, min(d/32, time.Millisecond)}
		}
		wake, isDeadline := l.nextWakeUp(), len(live) == 0
		for _, s := range live {
			isDeadline = isDeadline || s.when == wake
			if wake > s.when+s.slack {
				t.Fatalf("a timer at %v with a slack of %v waits until %v", s.when, s.slack, wake)
			}
		}
		testutil.Equal(t, isDeadline, true)
	}
}

func TestSearchForTimersToJoinIsBounded(t *testing.T) {
	l := pausedLoop(t)
	for i := range 10 * maxJoined {
		l.CallLater(time.Hour+time.Duration(i), func() {})
	}
	testutil.Equal(t, l.nextWakeUp(), time.Hour)
	testutil.Equal(t, len(l.timers.joined), maxJoined+1)
}

func TestEachKindOfTimerHasTheSlackOfItsOwnDelay(t *testing.T) {
	l, later := pausedLoop(t), func(t *Task) time.Time { return t.Loop().Now().Add(time.Hour) }
	for name, c := range map[string]struct {
		wait func(*Task) error
		want time.Duration
	}{
		"Sleep":      {func(t *Task) error { return t.Sleep(time.Hour) }, maxSlack},
		"SleepUntil": {func(t *Task) error { return t.SleepUntil(later(t)) }, 0},
		"Timeout":    {func(t *Task) error { return t.Timeout(time.Hour, t.Park) }, maxSlack},
		"TimeoutAt":  {func(t *Task) error { return t.TimeoutAt(later(t), t.Park) }, 0},
		"After":      {l.After(time.Hour).Wait, maxSlack},
		"ResetAt": {func(t *Task) error {
			a := l.After(time.Hour)
			a.ResetAt(later(t))
			return a.Wait(t)
		}, 0},
		"second Tick": {func(t *Task) error {
			iv := l.Interval(time.Hour)
			testutil.Must(iv.Tick(t))
			return testutil.Second(iv.Tick(t))
		}, maxSlack},
		"Tick after a short Reset": {func(t *Task) error {
			iv := l.Interval(time.Hour)
			testutil.Must(iv.Tick(t))
			iv.ResetAfter(time.Microsecond)
			return testutil.Second(iv.Tick(t))
		}, 0},
	} {
		testutil.Check(t, l.RunTask(t.Context(), func(task *Task) error {
			f := l.Go(c.wait)
			testutil.Check(t, task.Settle())
			if k := l.timers.inOrder()[0].key; k.latest().since(k.when) != c.want {
				t.Errorf("%s: the slack is %v, want %v", name, k.latest().since(k.when), c.want)
			}
			f.Cancel()
			return task.Settle()
		}))
	}
}

// staggeredTimers runs 200 timers that are 20 µs apart, checks their order, and returns how late each was.
func staggeredTimers(t *testing.T, opts ...Option) (late []time.Duration) {
	testutil.Check(t, Run(context.Background(), func(task *Task) error {
		l, last := task.Loop(), instant(0)
		for i := range 200 {
			var when instant
			when = l.CallLater(40*time.Millisecond+time.Duration(i)*20*time.Microsecond, func() {
				testutil.Equal(t, when >= last, true)
				late, last = append(late, time.Duration(l.clock.now()-when)), when
			}).key.when
		}
		return task.Sleep(50 * time.Millisecond)
	}, opts...))
	testutil.Equal(t, len(late), 200)
	return late
}

func TestJoinedTimersAreInOrderAndNeverEarly(t *testing.T) {
	if least := slices.Min(staggeredTimers(t)); least < 0 {
		t.Errorf("a timer fired %v early", -least)
	}
}

func TestVirtualTimeJoinsNoTimers(t *testing.T) {
	testutil.Equal(t, slices.Max(staggeredTimers(t, WithClock(NewFakeClock(Autojump())))), 0)
	synctest.Test(t, func(t *testing.T) { testutil.Equal(t, slices.Max(staggeredTimers(t)), 0) })
}
