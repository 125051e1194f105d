package loop_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestLoopOnlyCallFromAnotherGoroutinePanicsWhileTheLoopWaits(t *testing.T) {
	r := newRig(t)
	timer, alarm, parked := r.CallLater(time.Hour, doNothing), r.After(time.Hour), r.Go(parkForEver)
	_, settle := loop.NewPromise[int](r.Loop)
	watch, _ := r.socket(doNothing)
	r.background()
	eventually(t, r.Asleep)
	for name, call := range map[string]func(){
		"CallSoon":      func() { r.CallSoon(doNothing) },
		"CallLater":     func() { r.CallLater(0, doNothing) },
		"Go":            func() { r.Go(doNothingTask) },
		"Current":       func() { r.Current() },
		"Report":        func() { r.Report(errDiskFull) },
		"OnClose":       func() { r.OnClose(func() error { return nil }) },
		"Offload":       func() { loop.Offload(r.Loop, func(context.Context) (int, error) { return 0, nil }) },
		"Timer.Cancel":  func() { timer.Cancel() },
		"Alarm.Reset":   func() { alarm.Reset(0) },
		"Future.Cancel": parked.Cancel,
		"settle":        func() { settle(0, nil) },
		"Watch.Close":   func() { _ = watch.Close() },
	} {
		t.Run(name, func(t *testing.T) { testutil.Panics(t, "Loop.Post", call) })
	}
}

func TestSubmitOnTheLoopPanics(t *testing.T) {
	r := newRig(t)
	submit := func() {
		testutil.Panics(t, "use Spawn", func() {
			_, _ = loop.Submit(t.Context(), r.Loop, func(*loop.Task) (int, error) {
				r.log.Add("submitted")
				return 0, nil
			})
		})
		r.log.Add("refused")
	}
	r.CallSoon(submit)
	r.goNamed("task", submit)
	r.goNamed("coroutine", pulled(submit))
	r.span(time.Millisecond, "refused", "refused", "refused")
}

func TestTaskOfAnotherLoopMaySubmit(t *testing.T) {
	r := newRig(t)
	r.Go(spawnForEver)
	r.background()
	inTask(t, func(*loop.Task, *loop.Loop) {
		testutil.Equal(t, testutil.Must(loop.Submit(t.Context(), r.Loop, func(*loop.Task) (int, error) { return 7, nil })), 7)
	})
}
