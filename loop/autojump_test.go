package loop_test

import (
	"context"
	"io"
	"math"
	"net"
	"os/exec"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestAutojumpFiresTheNextTimerInTheSameTurn(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.CallLater(30*time.Second, r.stamp("a"))
	r.CallLater(time.Hour, r.stamp("b"))
	r.CallSoon(r.stamp("ready"))
	r.once("ready@0s")
	r.once("a@30s")
	r.Clock().SetAutojump(false)
	r.once()
	r.Clock().SetAutojump(true)
	r.once("b@1h0m0s")
	r.once()
	r.wantElapsed(time.Hour)
}

func TestGraceIsPaidWithADescriptorOrWhenGiven(t *testing.T) {
	watching := fakeRig(t, loop.Autojump())
	watching.socket(doNothing)
	for grace, r := range map[time.Duration]*rig{
		loop.AutojumpGrace:    watching,
		25 * time.Millisecond: fakeRig(t, loop.Autojump(), loop.Grace(25*time.Millisecond)),
	} {
		r.CallLater(time.Hour, r.stamp("timer"))
		takesAtLeast(t, grace, func() { r.once("timer@1h0m0s") })
	}
}

func TestGraceIsNotPaidWithoutADescriptorOrWhenZero(t *testing.T) {
	unwatched, zero := fakeRig(t, loop.Autojump()), fakeRig(t, loop.Autojump(), loop.Grace(0))
	w, _ := unwatched.socket(doNothing)
	testutil.Check(t, w.Close())
	zero.socket(doNothing)
	const jumps = 2 * hangLimit / loop.AutojumpGrace
	for _, r := range []*rig{unwatched, zero} {
		r.CallEvery(1, loop.Burst, doNothing)
		r.CallLater(jumps, r.Stop)
		r.untilStop()
		testutil.Equal(t, r.Stats().Jumps, uint64(jumps))
	}
}

func TestWhatArrivesWithinTheGraceIsHandledWithNoJump(t *testing.T) {
	r := fakeRig(t, loop.Autojump(), loop.Grace(hangLimit))
	r.CallLater(time.Second, r.stamp("timer"))
	_, send := r.socket(r.stamp("bytes"))
	r.later(send)
	r.once("bytes@0s")
	r.later(func() { r.post(r.stamp("post")) })
	r.once("post@0s")
}

func TestWorkThatStartsDuringTheGraceStopsTheJump(t *testing.T) {
	r := fakeRig(t, loop.Autojump(), loop.Grace(time.Millisecond))
	r.CallLater(time.Hour, r.stamp("timer"))
	asked := 0
	r.AddBusyCheck("late", func() bool {
		asked++
		return asked == 2
	})
	r.once()
	r.wantElapsed(0)
}

func TestJumpDoesNotPassATimerSetByACheck(t *testing.T) {
	for _, when := range []int{1, 2} { // before the grace, and after it
		r := fakeRig(t, loop.Grace(time.Millisecond))
		asked := 0
		r.AddBusyCheck("meddler", func() bool {
			asked++
			if asked == when {
				r.CallLater(time.Second, r.stamp("timer"))
			}
			return false
		})
		r.span(time.Hour, "timer@1s")
	}
}

func TestCloseStillJumpsWithAnErrorPending(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.Go(func(task *loop.Task) error {
		defer r.stamp("cleaned up")()
		r.Report(io.EOF)
		return task.Shield(func() error { return task.Sleep(time.Hour) })
	})
	testutil.Equal(t, r.Close(), io.EOF)
	r.log.Want(t, "cleaned up@1h0m0s")
}

func TestShortRealWorkBeatsAFiveSecondTimeout(t *testing.T) {
	for name, work := range map[string]func(context.Context) error{
		"sleep": func(context.Context) error {
			time.Sleep(20 * time.Millisecond)
			return nil
		},
		"child": func(ctx context.Context) error { return exec.CommandContext(ctx, "true").Run() },
		"lookup": func(ctx context.Context) error {
			return testutil.Second(net.DefaultResolver.LookupHost(ctx, "localhost"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t, loop.Autojump())
			r.task(func(task *loop.Task) error {
				job := loop.Offload(r.Loop, func(ctx context.Context) (int, error) { return 0, work(ctx) })
				return testutil.Second(loop.WaitFor(task, 5*time.Second, job))
			})
			testutil.Equal(t, r.Stats().Jumps, 0)
		})
	}
}

func parkForEver(task *loop.Task) error { return task.Park() }

func TestDeadlockSaysWhereEachTaskWaits(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.CallLater(time.Hour, doNothing).Cancel()
	r.KeepAlive("released")()
	r.Go(func(task *loop.Task) error {
		task.SetName("parked\none")
		return parkForEver(task)
	})
	err := r.RunTask(t.Context(), func(task *loop.Task) error { return task.Sleep(math.MaxInt64) })
	testutil.ErrorIs(t, err, loop.ErrDeadlock)
	testutil.Contains(t, err, `task "parked\none" waits in loop.(*Task).Park`, "parkForEver", "waits in loop.(*Task).Sleep", "autojump_test.go")
	r.wantElapsed(0)
}

func TestDeadlockEndsRunTaskEvenIfMainIsShielded(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	var waker loop.Waker
	err := r.RunTask(t.Context(), func(task *loop.Task) error {
		waker = task.Waker()
		return task.Shield(task.Park)
	})
	testutil.ErrorIs(t, err, loop.ErrDeadlock)
	waker.Wake()
}

func TestNoDeadlockWhileSomethingOutsideMayWakeTheLoop(t *testing.T) {
	for name, expect := range map[string]func(*rig){
		"KeepAlive":  func(r *rig) { r.KeepAlive("signal") },
		"descriptor": func(r *rig) { r.socket(doNothing) },
	} {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t, loop.Autojump())
			expect(r)
			r.task(func(task *loop.Task) error {
				testutil.Check(t, task.Sleep(time.Hour))
				waker := task.Waker()
				r.later(func() { r.post(waker.Wake) })
				return task.Park()
			})
			r.wantElapsed(time.Hour)
		})
	}
}

func TestDeadlockIsFoundWhenTheLastKeepAliveGoes(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.later(r.KeepAlive("signal"))
	testutil.ErrorIs(t, r.RunTask(t.Context(), parkForEver), loop.ErrDeadlock)
}

func TestLoopLooksAgainAfterTheGraceBeforeItJumps(t *testing.T) {
	for name, afterGrace := range map[string]func(r *rig) (busy bool){
		"busy":          func(*rig) bool { return true },
		"earlier timer": func(r *rig) bool { r.CallLater(time.Second, doNothing); return false },
		"autojump off":  func(r *rig) bool { r.Clock().SetAutojump(false); return false },
	} {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t, loop.Autojump(), loop.Grace(time.Millisecond))
			r.CallLater(time.Hour, r.stamp("timer"))
			asked := 0
			r.AddBusyCheck("changes its mind", func() bool {
				asked++
				return asked == 2 && afterGrace(r)
			})
			r.once()
			testutil.Equal(t, asked, 2)
			r.wantElapsed(0)
		})
	}
}
