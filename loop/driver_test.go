package loop_test

import (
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
				if calls++; !over {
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
