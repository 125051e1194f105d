package loop_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// A sleep suspends the task, and leaves the loop free. This one is on real time.
func ExampleTask_Sleep() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		fmt.Println("lying down")
		defer fmt.Println("up again")
		return t.Sleep(20 * time.Millisecond)
	})
	if err != nil {
		panic(err)
	}
	// Output:
	// lying down
	// up again
}

// On virtual time a sleep takes exactly as long as it says.
func ExampleTask_Sleep_virtualTime() {
	onVirtualTime(func(t *loop.Task) error {
		l := t.Loop()
		start := l.Now()
		for _, d := range []time.Duration{time.Second, 2 * time.Second} {
			if err := t.Sleep(d); err != nil {
				return err
			}
			fmt.Println(l.Since(start))
		}
		return nil
	})
	// Output:
	// 1s
	// 3s
}

// Sleepers wake in the order of their deadlines, and an idle hour costs nothing.
func ExampleLoop_Go() {
	began := time.Now()
	onVirtualTime(func(t *loop.Task) error {
		nap := func(name string, d time.Duration) *loop.Future[struct{}] {
			return t.Loop().Go(func(t *loop.Task) error {
				defer say(t, name)
				return t.Sleep(d)
			})
		}
		for _, f := range []*loop.Future[struct{}]{
			nap("tortoise", 300*time.Millisecond),
			nap("hare", 100*time.Millisecond),
			nap("fox", 200*time.Millisecond),
		} {
			if _, err := f.Await(t); err != nil {
				return err
			}
		}
		defer say(t, "main")
		return t.Sleep(time.Hour)
	})
	fmt.Println("in moments:", time.Since(began) < 5*time.Second)
	// Output:
	// 100ms: hare
	// 200ms: fox
	// 300ms: tortoise
	// 1h0m0.3s: main
	// in moments: true
}

// With a resolution, deadlines are rounded up to it.
func ExampleTask_Sleep_resolution() {
	onVirtualTime(func(t *loop.Task) error {
		for _, d := range []time.Duration{time.Microsecond, 1500 * time.Microsecond} {
			if err := t.Sleep(d); err != nil {
				return err
			}
			say(t, "asked for", d)
		}
		return nil
	}, loop.WithResolution(time.Millisecond))
	// Output:
	// 1ms: asked for 1µs
	// 3ms: asked for 1.5ms
}

// Earlier steps eat into a fixed deadline, and one in the past is no wait at all.
func ExampleTask_SleepUntil() {
	onVirtualTime(func(t *loop.Task) error {
		deadline := t.Loop().Now().Add(250 * time.Millisecond)
		say(t, "first step:", t.Sleep(100*time.Millisecond))
		say(t, "the rest:", t.SleepUntil(deadline))
		say(t, "once more:", t.SleepUntil(deadline))
		return nil
	})
	// Output:
	// 100ms: first step: <nil>
	// 250ms: the rest: <nil>
	// 250ms: once more: <nil>
}

// Advance only moves the clock. What has become due runs when the task yields.
func ExampleTask_Yield() {
	clock := loop.NewFakeClock()
	onVirtualTime(func(t *loop.Task) error {
		sleeper := t.Loop().Go(func(t *loop.Task) error { return t.Sleep(10 * time.Second) })
		if err := t.Yield(); err != nil { // lets the sleep begin
			return err
		}
		clock.Advance(9 * time.Second)
		say(t, "awake:", sleeper.Ready())
		clock.Advance(time.Second)
		say(t, "awake:", sleeper.Ready())
		err := t.Yield()
		say(t, "awake:", sleeper.Ready())
		return err
	}, loop.WithClock(clock))
	// Output:
	// 9s: awake: false
	// 10s: awake: false
	// 10s: awake: true
}

// With FreezeWhileBusy a helper job takes no virtual time, so it beats any sleep.
func ExampleTask_Sleep_besideAHelperJob() {
	onVirtualTime(func(t *loop.Task) error {
		job := loop.Offload(t.Loop(), func(context.Context) (string, error) {
			time.Sleep(100 * time.Millisecond)
			return "job finished", nil
		})
		job.OnDone(func(result string, _ error) { say(t, result) })
		defer say(t, "sleep finished")
		return t.Sleep(10 * time.Millisecond)
	}, loop.WithClock(loop.NewFakeClock(loop.Autojump(), loop.FreezeWhileBusy())))
	// Output:
	// 0s: job finished
	// 10ms: sleep finished
}

// An idle timeout: each message pushes the alarm back.
func ExampleAlarm() {
	const patience = 50 * time.Millisecond
	onVirtualTime(func(t *loop.Task) error {
		idle := t.Loop().After(patience)
		for _, gap := range []int{10, 20, 80} {
			message := t.Loop().After(time.Duration(gap) * time.Millisecond)
			switch i, err := t.Select(idle, message); i {
			case 0:
				say(t, "gone quiet")
				return nil
			case 1:
				say(t, "message")
				idle.Reset(patience)
			default:
				return err
			}
		}
		return nil
	})
	// Output:
	// 10ms: message
	// 30ms: message
	// 80ms: gone quiet
}

func ExampleTask_Timeout() {
	onVirtualTime(func(t *loop.Task) error {
		for _, work := range []time.Duration{20 * time.Millisecond, 500 * time.Millisecond} {
			err := t.Timeout(100*time.Millisecond, func() error {
				return t.Sleep(work)
			})
			fmt.Println(work, "of work:", err)
		}
		return nil
	})
	// Output:
	// 20ms of work: <nil>
	// 500ms of work: deadline has elapsed
}

// The body is not abandoned: its wait fails, and it returns in the usual way.
func ExampleTask_Timeout_deferredCalls() {
	onVirtualTime(func(t *loop.Task) error {
		err := t.Timeout(50*time.Millisecond, func() error {
			defer say(t, "tidied up")
			say(t, "begun")
			if err := t.Sleep(10 * time.Second); err != nil {
				return err
			}
			say(t, "not reached")
			return nil
		})
		say(t, err)
		return nil
	})
	// Output:
	// 0s: begun
	// 50ms: tidied up
	// 50ms: deadline has elapsed
}

// Only waits are interrupted. Code that blocks the loop runs to its end.
func ExampleTask_Timeout_blockingCode() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		return t.Timeout(10*time.Millisecond, func() error {
			time.Sleep(50 * time.Millisecond)
			return nil
		})
	})
	fmt.Println(err)
	// Output: <nil>
}
