package loopsim_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func blockUntil(release <-chan struct{}) { <-release }

func TestAWorldThatBlocksFailsWithSeedHostAndStack(t *testing.T) {
	t.Setenv("TICKLOOP_STALL", "200ms")
	for name, plant := range map[string]func(l *loop.Loop, block func()){
		"callback": func(l *loop.Loop, block func()) { l.CallLater(time.Second, block) },
		"task":     func(l *loop.Loop, block func()) { l.Go(func(*loop.Task) error { block(); return nil }) },
		"job": func(l *loop.Loop, block func()) {
			loop.Offload(l, func(context.Context) (int, error) { block(); return 0, nil })
		},
		"close": func(l *loop.Loop, block func()) { l.OnClose(func() error { block(); return nil }) },
	} {
		t.Run(name, func(t *testing.T) {
			release := make(chan struct{})
			defer close(release)
			w := loopsim.New(42)
			w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
				plant(task.Loop(), func() { blockUntil(release) })
				return nil
			})
			testutil.Contains(t, w.Run(sleepFor(time.Minute)), "stalled", "TICKLOOP_STALL", "seed 42", `host "server"`, "blockUntil", "Task.Sleep")
		})
	}
}

func TestASlowWorldThatStepsHasNotStalled(t *testing.T) {
	const limit = 400 * ms
	t.Setenv("TICKLOOP_STALL", limit.String())
	run(t, loopsim.New(1), func(task *loop.Task, _ *loopnet.Network) error {
		for start := time.Now(); time.Since(start) < 2*limit; time.Sleep(ms) {
			testutil.Check(t, task.Yield())
		}
		return nil
	})
}

func TestChildBlocksUnderExplore(t *testing.T) {
	role, never := childRole(t), make(chan struct{})
	loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
		test := func(*testing.T) {
			w.Host("server", func(*loop.Task, *loopnet.Network) error { blockUntil(never); return nil })
			_ = w.Run(idle) // the seed fails even if it ignores this
		}
		if role == "bubble" {
			w.Bubble(t, test)
		} else {
			test(t)
		}
	})
}

func TestASeedThatBlocksFails(t *testing.T) {
	t.Setenv("TICKLOOP_STALL", "200ms")
	for _, role := range []string{"plain", "bubble"} {
		out, passed := child(t, role, "^TestChildBlocksUnderExplore$")
		testutil.Equal(t, passed, false)
		testutil.Contains(t, out, "seed 0 failed", "stalled", `host "server"`, "blockUntil")
	}
}
