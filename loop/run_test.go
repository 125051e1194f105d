package loop_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestRunEndsWithItsContextAndCanRunAgain(t *testing.T) {
	for _, r := range []*rig{newRig(t), fakeRig(t), fakeRig(t, loop.Autojump())} {
		ctx, cancel := context.WithCancel(t.Context())
		r.later(cancel)
		testutil.Equal(t, r.Run(ctx), context.Canceled)
		testutil.Equal(t, r.Run(ctx), context.Canceled)
		r.later(r.Stop)
		r.untilStop()
	}
}

func TestStopFinishesTheTurnAndKeepsTheRest(t *testing.T) {
	r := fakeRig(t)
	r.CallSoon(r.Stop)
	r.CallSoon(func() {
		r.log.Add("same turn")
		r.CallSoon(r.log.Func("next turn"))
	})
	r.untilStop("same turn")
	r.once("next turn")
}

// runMethods are the Run methods, with what each returns for a Stop.
var runMethods = map[string]struct {
	run     func(*rig) error
	stopped error
}{
	"Run":     {func(r *rig) error { return r.Run(r.t.Context()) }, nil},
	"RunOnce": {(*rig).RunOnce, nil},
	"RunFor":  {func(r *rig) error { return r.RunFor(time.Hour) }, loop.ErrStopped},
	"RunTask": {func(r *rig) error { return r.RunTask(r.t.Context(), (*loop.Task).Park) }, loop.ErrStopped},
}

func TestStopWhileNotRunningEndsOnlyTheNextRun(t *testing.T) {
	for name, m := range runMethods {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t, loop.Autojump())
			r.CallLater(time.Second, r.stamp("timer"))
			r.Stop()
			r.Stop()
			testutil.Equal(t, m.run(r), m.stopped)
			r.log.Want(t)
			r.once("timer@1s")
		})
	}
}

func TestStopInTheLastTurnIsNotLost(t *testing.T) {
	r := newRig(t)
	r.CallSoon(r.Stop)
	testutil.Equal(t, r.RunFor(0), loop.ErrStopped)
	testutil.Equal(t, r.RunTask(t.Context(), func(*loop.Task) error { r.Stop(); return nil }), loop.ErrStopped)
	r.CallSoon(r.Stop)
	r.once()
	r.span(0) // each of those Stops ended its own call, and no later one
}

func TestStopFromAnotherGoroutineEndsExactlyOneRunFor(t *testing.T) {
	r := newRig(t)
	for range 200 {
		go r.Stop()
		for deadline := time.Now().Add(hangLimit); r.RunFor(0) == nil; runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Fatal("a Stop was lost")
			}
		}
	}
	r.span(0)
}

func TestRunTaskUnwindsOnlyATaskThatIsStuckInACall(t *testing.T) {
	const timeout = 20 * time.Millisecond
	r := newRig(t, loop.WithCloseTimeout(timeout))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	takesAtLeast(t, timeout, func() {
		testutil.ErrorIs(t, r.RunTask(ctx, func(task *loop.Task) error {
			return task.Group(func(g *loop.Group) error {
				g.Go(func(task *loop.Task) error {
					defer r.log.Add("ended")
					(*loop.Local[env.Loop](r.Loop, nil)).Uninterruptible(true)
					return parkBehindAShield(task)
				})
				defer r.log.Add("ended")
				return task.Shield(func() error {
					defer func() { testutil.Equal(t, recover(), nil) }()
					return task.Sleep(10 * timeout)
				})
			})
		}), loop.ErrClosed)
	})
	r.log.Want(t, "ended", "ended")
}

func TestRunMethodsRefuseARunningOrClosedLoop(t *testing.T) {
	r := fakeRig(t)
	all := func(want error) {
		for _, m := range runMethods {
			testutil.Equal(t, m.run(r), want)
		}
	}
	r.CallSoon(func() {
		all(loop.ErrRunning)
		testutil.OnGoroutine(func() { all(loop.ErrRunning) })
		testutil.Equal(t, r.Close(), loop.ErrRunning)
		r.log.Add("asked")
	})
	r.once("asked")
	testutil.Check(t, r.Close())
	all(loop.ErrClosed)
}

func TestUnhandledErrorEndsEachRunMethodOnce(t *testing.T) {
	for name, m := range runMethods {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t)
			r.CallSoon(func() { r.Report(io.EOF) })
			testutil.Equal(t, m.run(r), io.EOF)
			r.CallSoon(r.log.Func("again"))
			r.once("again")
		})
	}
}

func TestInterruptedRunTaskWaitsForMainsCleanUp(t *testing.T) {
	for want, interrupt := range map[error]func(*rig, context.CancelFunc){
		loop.ErrStopped:  func(r *rig, _ context.CancelFunc) { r.Stop() },
		io.EOF:           func(r *rig, _ context.CancelFunc) { r.Report(io.EOF) },
		context.Canceled: func(_ *rig, cancel context.CancelFunc) { cancel() },
	} {
		r := fakeRig(t, loop.Autojump())
		ctx, cancel := context.WithCancel(t.Context())
		r.CallLater(time.Second, func() { interrupt(r, cancel) })
		err := r.RunTask(ctx, func(task *loop.Task) error {
			defer r.stamp("ended")()
			return errors.Join(task.Sleep(time.Hour), task.Shield(func() error { return task.Sleep(time.Second) }))
		})
		cancel()
		testutil.ErrorIs(t, err, want)
		r.log.Want(t, "ended@2s")
	}
}

func TestRunTaskEndsWithMainThoughATickerLives(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.CallEvery(time.Second, loop.Burst, r.stamp("tick"))
	err := r.RunTask(t.Context(), func(task *loop.Task) error { return cmp.Or(task.Sleep(1500*time.Millisecond), io.EOF) })
	testutil.Equal(t, err, io.EOF)
	r.log.Want(t, "tick@1s")
	r.wantElapsed(1500 * time.Millisecond)
}

func TestRunForFiresWhatIsDueAtItsEndAndNothingLater(t *testing.T) {
	for _, r := range []*rig{fakeRig(t), fakeRig(t, loop.Autojump())} {
		r.CallLater(time.Second, func() { r.CallLater(time.Second, r.stamp("chained")) })
		r.CallLater(3*time.Second, func() { r.CallLater(0, func() { r.CallSoon(r.stamp("end")) }) })
		r.CallLater(3*time.Second+1, r.stamp("after"))
		r.span(3*time.Second, "chained@2s", "end@3s")
		r.span(0)
		r.span(-time.Hour)
		r.wantElapsed(3 * time.Second)
		r.span(time.Second, "after@3.000000001s")
		r.wantElapsed(4 * time.Second)
	}
}

func TestRunForEndsThoughWorkRequeuesItselfAtItsEnd(t *testing.T) {
	r := fakeRig(t)
	var tm *loop.Timer
	tm = r.CallLater(time.Second, func() { tm.Reset(0) })
	r.span(time.Second)
	r.wantElapsed(time.Second)
}

func TestRunForOnARunningClock(t *testing.T) {
	resumed := fakeRig(t, loop.Autojump())
	resumed.Clock().Resume()
	for _, r := range []*rig{newRig(t), resumed} {
		r.CallLater(10*time.Millisecond, r.log.Func("due"))
		r.CallLater(time.Hour, r.log.Func("far"))
		takesAtLeast(t, 10*time.Millisecond, func() { r.span(10*time.Millisecond, "due") })
	}
}

func TestRunOnALockedThread(t *testing.T) {
	r := newRig(t)
	nap := func(task *loop.Task) error { return task.Sleep(time.Millisecond) }
	r.task(nap)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	takesAtLeast(t, time.Millisecond, func() { r.task(nap) })
}

func TestGoexitInACallbackEndsTheCallerAndLosesNoOtherCallback(t *testing.T) {
	for name, queue := range requeuers {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t)
			queue(r, runtime.Goexit)
			queue(r, r.log.Func("second"))
			testutil.Equal(t, testutil.OnGoroutine(func() { r.untilStop() }), false)
			r.once("second")
		})
	}
	t.Run("Watch", func(t *testing.T) {
		r := fakeRig(t)
		_, send := r.socket(runtime.Goexit)
		send()
		testutil.Equal(t, testutil.OnGoroutine(func() { r.untilStop() }), false)
		r.once()
	})
}

func TestMainsFailureComesOnceWhileAnotherTaskIsOverItsBudget(t *testing.T) {
	r := fakeRig(t)
	r.Go(func(task *loop.Task) (err error) {
		for err == nil {
			err = task.Checkpoint()
		}
		return err
	})
	testutil.Equal(t, r.RunTask(t.Context(), func(*loop.Task) error { return errDiskFull }), errDiskFull)
	r.task(func(task *loop.Task) error {
		for range 4 {
			testutil.Check(t, task.Yield())
		}
		return nil
	})
}
