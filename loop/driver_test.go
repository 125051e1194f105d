package loop_test

import (
	"context"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestPhasesOfATurn(t *testing.T) {
	r := fakeRig(t)
	r.Go(func(task *loop.Task) error {
		defer r.log.Add("yielded")
		return task.Yield()
	})
	r.once()

	r.CallSoon(r.log.Func("ready"))
	r.CallLater(0, func() {
		r.log.Add("timer")
		r.CallSoon(r.log.Func("queued by the timer"))
	})
	r.post(r.log.Func("posted"))
	_, send := r.socket(r.log.Func("io"))
	send()
	r.once("io", "posted", "timer", "ready", "queued by the timer", "yielded")
}

// requeuers are the ways in which a callback can have itself called again at once.
var requeuers = map[string]func(*rig, func()){
	"CallSoon":  (*rig).CallSoon,
	"Post":      (*rig).post,
	"CallLater": func(r *rig, fn func()) { r.CallLater(0, fn) },
	"CallAt":    func(r *rig, fn func()) { r.CallAt(time.Time{}, fn) },
}

func TestWorkThatRequeuesItselfRunsOnceATurnAndStarvesNothing(t *testing.T) {
	for name, requeue := range requeuers {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			calls, over := uint64(0), false
			defer func() { over = true }() // Post fails during Close
			var again func()
			again = func() {
				calls++
				if !over {
					requeue(r, again)
				}
			}
			again()
			_, send := r.socket(func() {
				r.log.Add("served")
				r.CallLater(time.Millisecond, func() { r.post(r.Stop) })
			})
			r.CallLater(time.Millisecond, send)
			r.untilStop("served")
			testutil.Equal(t, calls, r.Stats().Turns+1)
		})
	}
}

func TestBusyLoopSkipsOnlyAFewPollsAndRunOnceNone(t *testing.T) {
	r := fakeRig(t)
	_, send := r.socket(func() {
		r.log.Add("io")
		r.Stop()
	})
	var spin func()
	spin = func() { r.CallSoon(spin) }
	spin()
	for range 20 {
		send()
		r.once("io")
	}
	before := r.Stats().Turns
	send()
	r.untilStop("io")
	if turns := r.Stats().Turns - before; turns > 9 {
		t.Errorf("the socket waited for %d turns", turns)
	}
}

func TestIOIsSeenBeforeTheTimeoutItBeat(t *testing.T) {
	r := fakeRig(t)
	_, send := r.socket(r.log.Func("io"))
	r.CallLater(time.Second, func() {
		r.log.Add("timeout")
		r.Stop()
	})
	r.CallSoon(func() {
		send()
		r.Clock().Advance(time.Second)
		r.CallSoon(doNothing) // makes the next poll one that could be skipped
	})
	r.untilStop("io", "timeout")
}

func TestIdleLoopTakesNoTurnsAndLeavesTheProcessorToOthers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r := newRig(t)
	r.socket(doNothing)
	r.background()
	best, ran := hangLimit, make(chan struct{})
	for range 50 {
		start := time.Now()
		r.post(func() { ran <- struct{}{} })
		<-ran
		runtime.Gosched() // the loop goes back to its poller
		best = min(best, time.Since(start))
	}
	if best > time.Millisecond {
		t.Errorf("the quickest round trip took %v", best)
	}
	before := r.Stats().Turns
	time.Sleep(30 * time.Millisecond)
	if turns := r.Stats().Turns - before; turns > 1 {
		t.Errorf("an idle loop took %d turns", turns)
	}
}

func TestPollerIsOpenedAtItsFirstUse(t *testing.T) {
	before := testutil.OpenDescriptors()
	r := fakeRig(t, loop.Autojump())
	r.post(doNothing)
	r.task(func(task *loop.Task) error { return task.Sleep(time.Hour) })
	testutil.Equal(t, testutil.OpenDescriptors(), before)
}

func doNothingTask(*loop.Task) error { return nil }

// spawnForEver never leaves more than one task ready.
func spawnForEver(t *loop.Task) error {
	for {
		if _, err := t.Loop().Go(doNothingTask).Await(t); err != nil {
			return err
		}
	}
}

// wander takes random steps, and records the turn and the task of each.
func (r *rig) wander(dice *rand.Rand, depth int) func(*loop.Task) error {
	note := func(what any) { r.log.Add("%d:%v:%t", r.Stats().Turns, what, r.Current() != nil) }
	noted := func() { note("callback") }
	return func(t *loop.Task) error {
		for range 4 {
			switch roll := dice.IntN(16); {
			case roll == 0:
				r.CallSoon(noted)
			case roll == 1:
				r.CallLater(time.Duration(dice.IntN(2)), noted)
			case roll == 2:
				_ = r.Post(noted) // refused once the test is over
			case roll == 3:
				note(t.Yield())
			case roll == 4:
				note(t.Sleep(1))
			case depth == 0:
			case roll == 5:
				r.Go(r.wander(dice, depth-1))
			case roll == 6:
				note(testutil.Second(loop.WaitFor(t, 0, r.Go(r.wander(dice, depth-1)))))
			default:
				note(testutil.Second(r.Go(r.wander(dice, depth-1)).Await(t)))
			}
		}
		return nil
	}
}

// A simulation steps its loops with RunOnce, so that must take the same turns as RunTask.
func TestRunOnceTakesTheSameTurnsAsRunTask(t *testing.T) {
	for seed := range uint64(200) {
		stepped, driven := fakeRig(t, loop.Autojump()), fakeRig(t, loop.Autojump())
		for main := stepped.Go(stepped.wander(rand.New(rand.NewPCG(seed, 0)), 3)); !main.Ready(); {
			testutil.Check(t, stepped.RunOnce())
		}
		driven.task(driven.wander(rand.New(rand.NewPCG(seed, 0)), 3))
		driven.log.Want(t, stepped.log...)
	}
}

func TestTwoTasksTakingTurnsStarveNothing(t *testing.T) {
	for name, arrange := range map[string]func(r *rig){
		"timer":  func(r *rig) { r.CallLater(time.Millisecond, r.Stop) },
		"post":   func(r *rig) { r.later(func() { r.post(r.Stop) }) },
		"stop":   func(r *rig) { r.later(r.Stop) },
		"socket": func(r *rig) { _, send := r.socket(r.Stop); r.later(send) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Go(spawnForEver)
			arrange(r)
			r.untilStop()
		})
	}
}

func TestRunEndsWhileTwoTasksTakeTurns(t *testing.T) {
	r := fakeRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	testutil.Equal(t, r.RunTask(ctx, func(task *loop.Task) error {
		r.Go(func(*loop.Task) error { cancel(); return nil })
		return spawnForEver(task)
	}), context.Canceled)
	r.task(func(*loop.Task) error { r.Go(spawnForEver); return nil })
}

func TestGoexitSparesTheTaskThatWasWaiting(t *testing.T) {
	r := fakeRig(t)
	testutil.Equal(t, testutil.OnGoroutine(func() {
		_ = r.RunTask(t.Context(), func(task *loop.Task) error {
			_, err := r.Go(func(*loop.Task) error { runtime.Goexit(); return nil }).Await(task)
			r.log.Add("%v", err)
			return nil
		})
	}), false)
	r.log.Want(t)
	r.once("loop: ended by runtime.Goexit")
}

func TestRunEndsWithTheTurnOfAnAwaitedTaskThatInterruptsIt(t *testing.T) {
	for want, interrupt := range map[error]func(*rig, context.CancelFunc){
		nil:              func(r *rig, _ context.CancelFunc) { r.Stop() },
		io.EOF:           func(r *rig, _ context.CancelFunc) { r.Report(io.EOF) },
		context.Canceled: func(_ *rig, cancel context.CancelFunc) { cancel() },
	} {
		r := fakeRig(t)
		ctx, cancel := context.WithCancel(t.Context())
		r.Go(func(task *loop.Task) error {
			defer r.log.Add("resumed")
			return testutil.Second(r.Go(func(*loop.Task) error { interrupt(r, cancel); return nil }).Await(task))
		})
		testutil.Equal(t, r.Run(ctx), want)
		cancel()
		testutil.Equal(t, r.Stats().Turns, 2)
		r.log.Want(t)
		r.once("resumed")
	}
}

func TestAwaitedTasksPanicStaysItsOwn(t *testing.T) {
	r := fakeRig(t)
	r.task(func(task *loop.Task) error {
		_, err := r.Go(func(*loop.Task) error { panic("guest") }).Await(task)
		wantPanicError(t, err, "guest")
		testutil.Equal(t, r.Current(), task)
		return nil
	})
}

func TestDumpAndDeadlockShowATaskThatTakesTurnsAsWaiting(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	wants := []string{`task "host" waits in loop.(*Future[...]).Await`, "driver_test.go"}
	err := r.RunTask(t.Context(), func(task *loop.Task) error {
		task.SetName("host")
		guest := r.goNamed("guest", func() { testutil.Contains(t, r.dump(), append(wants, `task "guest" has the loop`)...) })
		return testutil.Second(guest.Await(task))
	})
	testutil.ErrorIs(t, err, loop.ErrDeadlock)
	testutil.Contains(t, err, append(wants, `task "guest" waits in`)...)
}

func TestTasksTakeTurnsOnALockedThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r := newRig(t)
	spawner := r.Go(spawnForEver)
	r.awaitNamed("left for Close", doNothing)
	r.CallLater(5*time.Millisecond, r.Stop)
	r.untilStop()
	testutil.Check(t, r.Close())
	testutil.Equal(t, spawner.Ready(), true)
}
