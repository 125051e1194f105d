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

func runPrivateLoop() error {
	return loop.Run(context.Background(), func(*loop.Task) error { return nil })
}

func TestAHostCannotMakeALoop(t *testing.T) {
	for name, plant := range map[string]func(l *loop.Loop, fn func()){
		"task":     func(_ *loop.Loop, fn func()) { fn() },
		"callback": (*loop.Loop).CallSoon,
		"job": func(l *loop.Loop, fn func()) {
			loop.Offload(l, func(context.Context) (int, error) { fn(); return 0, nil })
		},
		"close": func(l *loop.Loop, fn func()) { l.OnClose(func() error { fn(); return nil }) },
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			run(t, steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
				plant(task.Loop(), func() { err = runPrivateLoop() })
				return nil
			}), sleepFor(time.Second))
			testutil.Contains(t, err, `host "server"`, "looppool")
		})
	}
}

func TestOthersMayMakeLoopsWhileAWorldRuns(t *testing.T) {
	w := loopsim.New(1)
	w.Invariant(runPrivateLoop)
	run(t, w, func(*loop.Task, *loopnet.Network) (err error) {
		testutil.OnGoroutine(func() { err = runPrivateLoop() }) // as a parallel test would
		return err
	})
}
