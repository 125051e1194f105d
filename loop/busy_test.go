package loop_test

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

// busyMakers each hold the clock until any goroutine calls release.
var busyMakers = map[string]func(*rig) (release func()){
	"hold": func(r *rig) func() { return r.Hold("test") },
	"check": func(r *rig) func() {
		var done atomic.Bool
		r.AddBusyCheck("test", func() bool { return !done.Load() })
		return func() { done.Store(true) }
	},
	"job": func(r *rig) func() {
		done := make(chan struct{})
		loop.Offload(r.Loop, func(context.Context) (struct{}, error) { return <-done, nil })
		return func() { close(done) }
	},
}

func TestBusyClockFollowsRealTimeAndFiresTimersOnTheWay(t *testing.T) {
	for name, makeBusy := range busyMakers {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t, loop.Autojump())
			release := makeBusy(r)
			r.CallLater(12*time.Millisecond, r.stamp("near"))
			r.CallLater(time.Hour, r.stamp("far"))
			takesAtLeast(t, 25*time.Millisecond, func() { r.span(25*time.Millisecond, "near@12ms") })
			r.wantElapsed(25 * time.Millisecond)
			r.later(release)
			r.CallLater(time.Hour, r.Stop)
			r.untilStop("far@1h0m0s")
		})
	}
}

func TestFrozenClockStandsStillWhileBusy(t *testing.T) {
	for name, makeBusy := range busyMakers {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t, loop.Autojump(), loop.FreezeWhileBusy())
			release := makeBusy(r)
			r.CallLater(1, r.Stop)
			r.once()
			testutil.Equal(t, r.Stats().ClockHeld, true)
			r.later(func() {
				r.wantElapsed(0)
				release()
			})
			r.untilStop()
			testutil.Equal(t, r.Stats().ClockHeld, false)
		})
	}
}

func TestTransitCheckFreezesAClockThatWouldFollowRealTime(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.CallLater(1, r.stamp("timer"))
	r.AddBusyCheck("working", func() bool { return true })
	remove := r.AddTransitCheck("bytes", func() bool { return true })
	r.once()
	r.wantElapsed(0)
	remove()
	r.once("timer@1ns")
}

func TestEachHoldCountsOnce(t *testing.T) {
	r := fakeRig(t, loop.Autojump(), loop.FreezeWhileBusy())
	r.CallLater(time.Second, r.stamp("timer"))
	first, second := r.Hold("same"), r.Hold("same")
	first()
	first()
	r.once()
	second()
	r.once("timer@1s")
}

func TestRemovedCheckIsNotAskedAgain(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.CallLater(time.Second, r.stamp("timer"))
	var removeFirst, removeSecond func()
	removeFirst = r.AddBusyCheck("first", func() bool {
		r.log.Add("asked")
		removeFirst()
		removeSecond()
		return false
	})
	removeSecond = r.AddBusyCheck("second", func() bool { return true })
	r.once("asked", "timer@1s")
	removeFirst()
	r.once()
}

func TestPanicInACheckEndsTheRunWithNoJump(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.CallLater(time.Second, r.stamp("timer"))
	defer r.AddBusyCheck("faulty", func() bool { panic(io.EOF) })()
	testutil.ErrorIs(t, r.Run(t.Context()), io.EOF)
	r.wantElapsed(0)
}

func TestChecksAreAskedAtLeastEveryTenMilliseconds(t *testing.T) {
	r := fakeRig(t, loop.Autojump(), loop.FreezeWhileBusy())
	r.AddBusyCheck("always", func() bool { return true })
	best := hangLimit
	for try := 0; try < 200 && best > 10*time.Millisecond; try++ { // a loaded machine may wake the loop late
		start := time.Now()
		r.once()
		best = min(best, time.Since(start))
	}
	if best > 10*time.Millisecond {
		t.Errorf("the shortest wait between two askings was %v", best)
	}
}

func TestResultPostedBeforeAReleaseIsNeverOvertakenByAJump(t *testing.T) {
	r := fakeRig(t, loop.Autojump(), loop.FreezeWhileBusy())
	r.CallLater(time.Second, doNothing)
	for range 1000 {
		release := r.Hold("worker")
		var next func()
		var wg sync.WaitGroup
		wg.Go(func() {
			defer release()
			r.post(func() {
				next = r.Hold("until Run has returned")
				r.Stop()
			})
		})
		r.untilStop()
		wg.Wait()
		next()
	}
	r.wantElapsed(0)
}
