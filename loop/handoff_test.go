package loop_test

import (
	"bytes"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/polltest"
	"github.com/tickloop/tickloop/loop"
)

// handOff has goroutines end n of the loop's sleeps.
func handOff(task *loop.Task, n int) {
	l := task.Loop()
	for range n {
		testutil.Must(loop.Offload(l, func(context.Context) (int, error) {
			for !l.Asleep() && l.Stats().Jobs > 0 {
				runtime.Gosched()
			}
			return 0, nil
		}).Await(task))
	}
}

func TestSocketsAndTimersEndASleepAfterHandOffs(t *testing.T) {
	r := newRig(t)
	var read func(int, error)
	_, send := r.socket(func() { read(0, nil) })
	r.task(func(task *loop.Task) error {
		for n := range 10 {
			var f *loop.Future[int]
			f, read = loop.NewPromise[int](r.Loop)
			handOff(task, n)
			sent := make(chan struct{})
			time.AfterFunc(time.Millisecond, func() {
				defer close(sent)
				send()
			})
			testutil.Must(f.Await(task))
			<-sent

			handOff(task, n)
			before := r.Stats().Turns
			takesAtLeast(t, 3*time.Millisecond, func() { testutil.Check(t, task.Sleep(3*time.Millisecond)) })
			if turns := r.Stats().Turns - before; turns > 5 {
				t.Errorf("a sleep took %d turns", turns)
			}
		}
		handOff(task, 10) // so that Close finds a relay
		return nil
	})
}

func TestHandOffsOnOneProcessorSkipFewPolls(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r, reads := newRig(t), 0
	_, send := r.socket(func() { reads++ })
	r.task(func(task *loop.Task) error {
		for i := range 50 {
			handOff(task, 10+i)
			send()
			handOff(task, 10)
			testutil.Equal(t, reads, i+1)
		}
		return nil
	})
}

// Beside busy goroutines each park costs a time slice, and so does losing the place of the goroutine that runs next.
func TestRelayAddsNoTripThroughTheScheduler(t *testing.T) {
	polltest.SkipUnlessRelays(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r := newRig(t)
	r.socket(func() {})
	r.task(func(task *loop.Task) error {
		for !r.Relaying() {
			handOff(task, 1)
		}
		runtime.Gosched() // a goroutine that has not run shows no frames
		stacks := make([]byte, 1<<20)
		if !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("relayUntil")) {
			t.Error("the relay has yet to start, and will displace the goroutine that the loop next waits for")
		}

		var slept, parkedAgain atomic.Bool
		var busy sync.WaitGroup
		busy.Go(func() {
			for ; !slept.Load(); runtime.Gosched() {
				if r.AsleepOnPoller() {
					parkedAgain.Store(true)
				}
			}
		})
		err := task.Sleep(5 * time.Millisecond)
		slept.Store(true)
		busy.Wait()
		if parkedAgain.Load() {
			t.Error("the loop parked on the poller for a deadline that the relay had told of")
		}
		return err
	})
}

func TestTimerThatComesDueDuringInputFiresInThatTurn(t *testing.T) {
	r := newRig(t)
	var events testutil.Events
	r.CallLater(5*time.Millisecond, events.Func("timer"))
	r.CallSoon(events.Func("ready"))
	r.post(func() { time.Sleep(5 * time.Millisecond) })
	testutil.Check(t, r.RunOnce())
	events.Want(t, "timer", "ready")
}
