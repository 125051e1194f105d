package loop_test

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestTimersFireInDeadlineOrderAndCancelledOnesNever(t *testing.T) {
	r := fakeRig(t)
	r.CallLater(3*time.Second, r.stamp("c"))
	r.CallLater(time.Second, r.stamp("a"))
	cancelled := r.CallLater(time.Second, r.stamp("cancelled"))
	r.CallAt(r.Now().Add(time.Second), r.stamp("tie"))
	r.CallLater(0, r.stamp("zero"))
	r.CallLater(-time.Hour, r.stamp("negative"))
	r.CallAt(time.Time{}, r.stamp("past"))
	testutil.Equal(t, cancelled.Cancel(), true)
	testutil.Equal(t, cancelled.Cancel(), false)
	r.span(time.Minute, "past@0s", "zero@0s", "negative@0s", "a@1s", "tie@1s", "c@3s")
}

func TestTimerWaitsForItsLastNanosecond(t *testing.T) {
	r := fakeRig(t)
	r.CallLater(time.Second, r.stamp("a"))
	r.Clock().Advance(time.Second - 1)
	r.once()
	r.Clock().Advance(1)
	r.once("a@1s")
}

func TestRealTimersAreNeverEarly(t *testing.T) {
	r := newRig(t)
	left := 0
	notBefore := func(when time.Time) func() {
		left++
		return func() {
			if early := time.Until(when); early > 0 {
				t.Errorf("a timer fired %v early", early)
			}
			left--
			if left == 0 {
				r.Stop()
			}
		}
	}
	r.CallSoon(func() {
		time.Sleep(5 * time.Millisecond) // a reading cached for the turn would now be stale
		for i := range 100 {
			d := time.Duration(i) * 73 * time.Microsecond
			when := time.Now().Add(d)
			r.CallLater(d, notBefore(when))
			r.CallAt(when, notBefore(when))
			r.CallAt(when.Round(0), notBefore(when.Round(0)))
		}
	})
	r.untilStop()
}

func TestShortTimerTakesOneTurnEvenUnderSignals(t *testing.T) {
	r := newRig(t)
	defer testutil.SignalStorm(t)()
	for _, d := range []time.Duration{900 * time.Microsecond, 30 * time.Millisecond} {
		takesAtLeast(t, d, func() {
			r.CallLater(d, r.log.Func("fired"))
			r.once("fired")
		})
	}
}

func TestRealTimersMovedLaterKeepTheirOrderNearAndFar(t *testing.T) {
	const far = time.Second + 50*time.Millisecond // an idle loop refreshes only the next second's entries
	r := newRig(t)
	var earliest time.Time
	note := func(name string) func() {
		return func() { r.log.Add("%s early=%t", name, time.Until(earliest) > 0) }
	}
	stop := r.CallLater(far, r.Stop)
	fromFar, fromNear := r.CallLater(far, note("from far")), r.CallLater(time.Millisecond, note("from near"))
	r.CallLater(time.Hour, note("never"))
	earliest = time.Now().Add(far + 20*time.Millisecond)
	fromNear.Reset(far + 20*time.Millisecond)
	fromFar.Reset(far + 30*time.Millisecond)
	stop.Reset(far + 40*time.Millisecond)
	r.untilStop("from near early=false", "from far early=false")
}

func TestIdleLoopDoesNotWakeForATimerThatWasCancelledOrMoved(t *testing.T) {
	r := newRig(t)
	cancelled, moved := r.CallLater(time.Millisecond, doNothing), r.CallLater(2*time.Millisecond, doNothing)
	r.CallLater(time.Hour, doNothing)
	cancelled.Cancel()
	moved.Reset(time.Hour)
	r.later(r.Stop)
	r.untilStop()
	testutil.Equal(t, r.Stats().Turns <= 1, true)
}

func TestTimersThatAGoexitLeftKeepTheirOrder(t *testing.T) {
	r := fakeRig(t)
	r.CallLater(0, runtime.Goexit)
	moved := r.CallLater(0, r.log.Func("moved"))
	r.CallLater(0, r.log.Func("left"))
	r.CallLater(2*time.Second, r.log.Func("last"))
	testutil.Equal(t, testutil.OnGoroutine(func() { r.once() }), false)
	moved.Reset(time.Second)
	r.CallAt(time.Time{}, r.log.Func("past"))
	r.Clock().Advance(time.Minute)
	r.once("past", "left", "moved", "last")
}

func TestTiesKeepTheirOrderThroughCompaction(t *testing.T) {
	r := fakeRig(t)
	var want []string
	var doomed []*loop.Timer
	for i := range 1000 {
		tm := r.CallLater(time.Second, r.log.Func(fmt.Sprint(i)))
		if i%4 == 0 {
			want = append(want, fmt.Sprint(i))
		} else {
			doomed = append(doomed, tm)
		}
	}
	for _, tm := range doomed {
		tm.Cancel()
	}
	r.span(time.Second, want...)
}

func TestCancelledTimersBehindALiveOneCostNoMemory(t *testing.T) {
	r := fakeRig(t)
	r.CallLater(time.Second, r.stamp("near"))
	before := testutil.LiveHeap()
	previous := r.CallLater(time.Hour, doNothing)
	for range 500_000 {
		next := r.CallLater(time.Hour, doNothing)
		previous.Cancel()
		previous = next
	}
	if grown := testutil.LiveHeap() - before; grown > 256<<10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	r.span(time.Minute, "near@1s")
}

func TestDeadEntryKeepsNoClosureAndAttractsNoJump(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	payload := new([1024]byte)
	ref := weak.Make(payload)
	func(p *[1024]byte) {
		tm := r.CallLater(time.Second, func() { p[0]++ })
		r.CallLater(time.Hour, r.stamp("live"))
		tm.Cancel()
	}(payload)
	runtime.GC()
	testutil.Equal(t, ref.Value() == nil, true)
	r.once("live@1h0m0s")
}

func TestNewestTimerKeepsNoClosureOnceCancelled(t *testing.T) {
	r := fakeRig(t)
	payload := new([1024]byte)
	ref := weak.Make(payload)
	func(p *[1024]byte) { r.CallEvery(time.Second, loop.Burst, func() { p[0]++ }).Cancel() }(payload)
	runtime.GC()
	testutil.Equal(t, ref.Value() == nil, true)
	r.span(time.Minute)
}

func TestTimerResetFiresOnceAtTheNewestDeadline(t *testing.T) {
	r := fakeRig(t)
	later, earlier := r.CallLater(time.Second, r.stamp("later")), r.CallLater(time.Minute, r.stamp("earlier"))
	tie := r.CallLater(3*time.Second, r.stamp("reset"))
	r.CallLater(3*time.Second, r.stamp("kept"))
	testutil.Equal(t, later.Reset(5*time.Second), true)
	testutil.Equal(t, earlier.Reset(2*time.Second), true)
	testutil.Equal(t, tie.Reset(3*time.Second), true)
	r.span(time.Hour, "earlier@2s", "kept@3s", "reset@3s", "later@5s")

	tie.Reset(time.Second)
	tie.Cancel()
	testutil.Equal(t, later.Reset(time.Second), false)
	testutil.Equal(t, tie.Reset(time.Second), false)
	r.span(time.Hour, "later@1h0m1s", "reset@1h0m1s")
}

func TestCallbackCancelsOrResetsATimerDueInTheSameTurn(t *testing.T) {
	r := fakeRig(t)
	var self, cancelled, moved *loop.Timer
	self = r.CallLater(time.Second, func() { r.log.Add("%v %v %v", self.Cancel(), cancelled.Cancel(), moved.Reset(time.Second)) })
	cancelled = r.CallLater(time.Second, r.stamp("cancelled"))
	moved = r.CallLater(time.Second, r.stamp("moved"))
	r.span(time.Minute, "false true true", "moved@2s")
}

func TestNextTimeoutCountsDownToTheEarliestLiveTimer(t *testing.T) {
	r := fakeRig(t)
	note := func() { r.log.Add("%s", fmt.Sprint(r.NextTimeout())) }
	note()
	first := r.CallLater(2*time.Second, doNothing)
	r.CallLater(5*time.Second, doNothing)
	note()
	r.Clock().Advance(time.Second)
	note()
	first.Cancel()
	note()
	r.Clock().Advance(time.Hour)
	note()
	r.once("0s false", "2s true", "1s true", "4s true", "0s true")
	note()
	r.log.Want(t, "0s false")
}

func TestLargestDelayMeansNever(t *testing.T) {
	const largest = time.Duration(math.MaxInt64)
	for name, opts := range map[string][]loop.Option{
		"real":       {loop.WithCloseTimeout(largest), loop.WithStallHandler(largest, func([]byte) {})},
		"autojump":   {loop.WithClock(loop.NewFakeClock(loop.Autojump()))},
		"resolution": {loop.WithClock(loop.NewFakeClock()), loop.WithResolution(largest)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, opts...)
			r.span(time.Millisecond)
			fired := r.log.Func("fired")
			r.CallLater(largest, fired)
			r.CallLater(0, fired).Reset(largest)
			r.CallAt(r.Now().Add(largest), fired)
			r.CallAt(r.Now().AddDate(100_000, 0, 0), fired)
			r.CallEvery(largest, loop.Skip, fired)
			r.span(time.Millisecond)
			r.later(r.Stop)
			r.untilStop()
			testutil.Equal(t, fmt.Sprint(r.NextTimeout()), fmt.Sprint(largest, true))
			if clock := r.Clock(); clock != nil {
				r.wantElapsed(2 * time.Millisecond)
				clock.Advance(largest)
				clock.Advance(largest)
				r.span(largest)
				r.wantElapsed(largest - 1)
			}
		})
	}
}

func TestLargestRunForAndGraceCanBeStopped(t *testing.T) {
	for _, r := range []*rig{newRig(t), fakeRig(t, loop.Grace(math.MaxInt64))} {
		r.later(r.Stop)
		testutil.ErrorIs(t, r.RunFor(math.MaxInt64), loop.ErrStopped)
	}
}

func TestResolutionRoundsUpFromTheLoopsStart(t *testing.T) {
	clock := loop.NewFakeClock()
	clock.Advance(3 * time.Second)
	r := newRig(t, loop.WithClock(clock), loop.WithResolution(10*time.Second))
	r.CallLater(10*time.Second, r.stamp("exact"))
	r.CallLater(1, r.stamp("up"))
	r.CallAt(r.Now().Add(11*time.Second), r.stamp("at"))
	r.CallEvery(15*time.Second, loop.Delay, r.stamp("every"))
	r.span(50*time.Second, "exact@13s", "up@13s", "at@23s", "every@23s", "every@33s", "every@53s")
}

func TestCallEveryAfterALateCall(t *testing.T) {
	for _, c := range []struct {
		missed loop.MissedTickBehavior
		first  time.Duration
		want   string
	}{
		{loop.Burst, 3500 * time.Millisecond, "@3.5s @3.5s @3.5s @4s @5s"},
		{loop.Delay, 3500 * time.Millisecond, "@3.5s @4.5s"},
		{loop.Skip, 3500 * time.Millisecond, "@3.5s @4s @5s"},
		{loop.Skip, 3 * time.Second, "@3s @4s @5s"},
		{loop.Delay, 1005 * time.Millisecond, "@1.005s @2s @3s @4s @5s"},
		{loop.Delay, 1006 * time.Millisecond, "@1.006s @2.006s @3.006s @4.006s"},
	} {
		t.Run(fmt.Sprint(c.missed, c.first), func(t *testing.T) {
			r := fakeRig(t)
			r.CallEvery(time.Second, c.missed, r.stamp(""))
			r.Clock().Advance(c.first)
			r.span(5*time.Second-c.first, strings.Fields(c.want)...)
		})
	}
}

func TestMissedTicksKeepTheirPlaceAmongOtherTimers(t *testing.T) {
	onBothClocks(t, func(r *rig, hold func(time.Duration)) {
		const period = 10 * time.Millisecond
		start, ticks := r.Now(), 0
		r.CallEvery(period, loop.Burst, func() { ticks++ })
		setBy := r.Since(start)
		r.CallAt(start.Add(setBy+3*period+1), func() { r.log.Add("after three: %t", ticks >= 3) })
		hold(setBy + 5*period)
		r.span(0, "after three: true")
	})
}

func TestCallEveryIsMovedByResetAndEndedByItsOwnCancel(t *testing.T) {
	r := fakeRig(t)
	var tm *loop.Timer
	tm = r.CallEvery(time.Second, loop.Burst, func() {
		r.stamp("")()
		switch len(r.log) {
		case 2:
			testutil.Equal(t, tm.Reset(1500*time.Millisecond), true)
		case 4:
			testutil.Equal(t, tm.Cancel(), true)
		}
	})
	r.span(time.Minute, "@1s", "@2s", "@3.5s", "@4.5s")
	testutil.Equal(t, tm.Reset(0), false)
	r.span(time.Second, "@1m0s", "@1m1s")
}

func TestCallEveryOutlivesAPanic(t *testing.T) {
	panics := 0
	r := newRig(t, loop.WithClock(loop.NewFakeClock()), loop.WithErrorHandler(func(error) { panics++ }))
	r.CallEvery(time.Second, loop.Burst, func() { panic("boom") })
	r.span(3 * time.Second)
	testutil.Equal(t, panics, 3)
}

func TestCancelOfANilTimer(t *testing.T) {
	var unset *loop.Timer
	testutil.Equal(t, unset.Cancel(), false)
}
