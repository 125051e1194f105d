package loop_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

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

// RunOnce takes every turn itself, so it is the reference.
func TestTurnsTakenByATaskChangeNothing(t *testing.T) {
	for seed := range uint64(200) {
		stepped, relayed := fakeRig(t, loop.Autojump()), fakeRig(t, loop.Autojump())
		for main := stepped.Go(stepped.wander(rand.New(rand.NewPCG(seed, 0)), 3)); !main.Ready(); {
			testutil.Check(t, stepped.RunOnce())
		}
		relayed.task(relayed.wander(rand.New(rand.NewPCG(seed, 0)), 3))
		relayed.log.Want(t, stepped.log...)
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
