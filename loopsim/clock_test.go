package loopsim_test

import (
	"math"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

var worldEpoch = loop.NewFakeClock().Now()

func worldTime(w *loopsim.World) time.Duration { return w.Now().Sub(worldEpoch) }

func TestAClockRateAppliesToTimersAndOutlivesARestart(t *testing.T) {
	var got testutil.Events
	w := loopsim.New(1)
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		note := func(what string) { got.Add("%s at %v, by its own clock %v", what, worldTime(w), elapsed(task)) }
		note("boot")
		task.Loop().CallLater(10*time.Second, func() { note("timer") })
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		sleep(task, 2*time.Second)
		w.SetClockRate("server", 2)
		sleep(task, 8*time.Second)
		w.Restart("server")
		sleep(task, time.Second)
		w.SetClockRate("server", 0.5)
		return task.Sleep(time.Minute)
	})
	got.Want(t, "boot at 0s, by its own clock 0s", "timer at 6s, by its own clock 10s",
		"boot at 10s, by its own clock 18s", "timer at 27s, by its own clock 28s")
}

func TestATimerIsExactAtAnyClockRate(t *testing.T) {
	for _, rate := range []float64{0.9, 1.1, 1.0 / 3, math.Pi, 1e-3} {
		w := loopsim.New(1)
		w.SetClockRate("client", rate)
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			for d := time.Duration(1); d < time.Hour; d *= 7 {
				start := elapsed(task)
				if sleep(task, d); elapsed(task)-start < d || elapsed(task)-start > d+4 {
					t.Errorf("at rate %v, a sleep of %v took %v", rate, d, elapsed(task)-start)
				}
			}
			return nil
		})
	}
}

func TestAClockRateMustBePositiveAndFinite(t *testing.T) {
	for _, rate := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		testutil.Panics(t, "SetClockRate: want a positive", func() { loopsim.New(1).SetClockRate("client", rate) })
	}
}
