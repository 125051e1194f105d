package loop_test

import (
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestFakeClockStartsPausedWithNoMonotonicPart(t *testing.T) {
	testutil.Equal(t, loop.NewFakeClock().Now(), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC))
	start := time.Now()
	r := fakeRig(t, loop.StartAt(start))
	testutil.Equal(t, r.Now(), start.Round(0))
	r.Clock().Advance(time.Minute)
	testutil.Equal(t, r.Since(start), time.Minute)
	r.Clock().Resume()
	now := r.Now()
	testutil.Equal(t, now, now.Round(0))
	testutil.Equal(t, newRig(t).Clock(), nil)
}

func TestFakeClockDrivesOneOpenLoop(t *testing.T) {
	r := fakeRig(t)
	testutil.Contains(t, testutil.Second(loop.New(loop.WithClock(r.Clock()))), "in use")
	r.span(time.Hour)
	testutil.Check(t, r.Close())
	next := newRig(t, loop.WithClock(r.Clock()))
	next.CallLater(time.Second, next.stamp("timer"))
	next.span(time.Second, "timer@1h0m1s")
}

func TestAdvanceMovesExactlyThatFarAndRunsNothing(t *testing.T) {
	for _, r := range []*rig{fakeRig(t), fakeRig(t, loop.Autojump())} {
		r.CallLater(time.Hour, r.stamp("far"))
		r.CallLater(1, r.stamp("near"))
		r.task(func(task *loop.Task) error {
			r.Clock().Advance(1_234_567)
			r.log.Want(t)
			return task.Yield()
		})
		r.log.Want(t, "near@1.234567ms")
		r.wantElapsed(1_234_567)
	}
}

func TestRunOnceNeverWaitsOnAManualClock(t *testing.T) {
	r := fakeRig(t, loop.Grace(time.Hour))
	r.once()
	r.socket(doNothing)
	r.CallLater(1, r.stamp("timer"))
	r.once()
	r.Hold("hold")
	r.once()
	r.wantElapsed(0)
}

func TestSleepingLoopHearsItsClockChange(t *testing.T) {
	for name, change := range map[string]func(*loop.FakeClock){
		"Advance":     func(c *loop.FakeClock) { c.Advance(time.Millisecond) },
		"SetAutojump": func(c *loop.FakeClock) { c.SetAutojump(true) },
		"Resume":      (*loop.FakeClock).Resume,
	} {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t)
			r.CallLater(time.Millisecond, r.Stop)
			r.later(func() {
				r.wantElapsed(0)
				change(r.Clock())
			})
			r.untilStop()
			if turns := r.Stats().Turns; turns > 3 {
				t.Errorf("the loop took %d turns", turns)
			}
		})
	}
}

func TestResumeKeepsAdvancedTimeAndJumpsOnlyAfterPause(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	clock := r.Clock()
	clock.Pause()
	clock.Advance(time.Hour)
	r.CallLater(time.Hour, r.stamp("far"))
	r.CallLater(10*time.Millisecond, r.Stop)
	takesAtLeast(t, 10*time.Millisecond, func() {
		clock.Resume()
		clock.Resume()
		r.untilStop()
	})
	clock.Pause()
	paused := clock.Elapsed()
	if over := paused - time.Hour; over < 10*time.Millisecond || over > hangLimit {
		t.Errorf("the clock reads %v", paused)
	}
	time.Sleep(time.Millisecond)
	r.wantElapsed(paused)
	r.once("far@2h0m0s")
}

func TestFakeClockNeverGoesBackwards(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.CallEvery(time.Microsecond, loop.Skip, doNothing)
	r.background()
	clock := r.Clock()
	var wg sync.WaitGroup
	for _, change := range []func(){clock.Pause, clock.Resume, func() { clock.Advance(1) }} {
		wg.Go(func() {
			var last time.Duration
			for range 5000 {
				change()
				now := clock.Elapsed()
				if now < last {
					t.Errorf("the clock went from %v to %v", last, now)
				}
				last = now
			}
		})
	}
	wg.Wait()
}
