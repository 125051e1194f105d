package loop_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// onVirtualTime runs main on a clock that jumps to the next timer whenever the loop is idle.
func onVirtualTime(main func(*loop.Task) error, opts ...loop.Option) {
	opts = append([]loop.Option{loop.WithClock(loop.NewFakeClock(loop.Autojump()))}, opts...)
	if err := loop.Run(context.Background(), main, opts...); err != nil {
		fmt.Println("failed:", err)
	}
}

// say prints a line with the virtual time in front.
func say(t *loop.Task, words ...any) {
	fmt.Printf("%v: %s", t.Loop().Clock().Elapsed(), fmt.Sprintln(words...))
}

func ExampleSpawn() {
	onVirtualTime(func(t *loop.Task) error {
		answer := loop.Spawn(t.Loop(), func(t *loop.Task) (int, error) {
			return 42, t.Sleep(time.Second)
		})
		n, err := answer.Await(t)
		say(t, n, err)
		return nil
	})
	// Output: 1s: 42 <nil>
}

// A promise turns a callback into something that a task can await.
func ExampleNewPromise() {
	onVirtualTime(func(t *loop.Task) error {
		reply, settle := loop.NewPromise[string](t.Loop())
		t.Loop().CallLater(time.Second, func() { settle("pong", nil) })
		text, err := reply.Await(t)
		say(t, text, err)
		return nil
	})
	// Output: 1s: pong <nil>
}

// The first failure cancels the other children, and Group waits for them.
func ExampleTask_Group() {
	onVirtualTime(func(t *loop.Task) error {
		err := t.Group(func(g *loop.Group) error {
			g.Go(func(t *loop.Task) error {
				defer say(t, "upload stopped")
				return t.Sleep(time.Hour)
			})
			g.Go(func(t *loop.Task) error {
				if err := t.Sleep(time.Second); err != nil {
					return err
				}
				return errors.New("disk full")
			})
			return nil
		})
		say(t, err)
		return nil
	})
	// Output:
	// 1s: upload stopped
	// 1s: disk full
}

// Two replicas are asked, and the slower one is cancelled.
func ExampleSpawnIn() {
	ask := func(name string, latency time.Duration) func(*loop.Task) (string, error) {
		return func(t *loop.Task) (string, error) { return name, t.Sleep(latency) }
	}
	onVirtualTime(func(t *loop.Task) error {
		return t.Group(func(g *loop.Group) error {
			defer g.Cancel()
			replies := []*loop.Future[string]{
				loop.SpawnIn(g, ask("far", 80*time.Millisecond)),
				loop.SpawnIn(g, ask("near", 20*time.Millisecond)),
			}
			first, err := t.Select(replies[0], replies[1])
			if err != nil {
				return err
			}
			name, err := replies[first].Await(t)
			say(t, name, "answered")
			return err
		})
	})
	// Output: 20ms: near answered
}

// Clean-up that has to wait needs a shield, and a timeout of its own.
func ExampleTask_Shield() {
	sayGoodbye := func(t *loop.Task) error {
		defer say(t, "said goodbye")
		return t.Sleep(100 * time.Millisecond)
	}
	onVirtualTime(func(t *loop.Task) error {
		err := t.Timeout(time.Second, func() error {
			err := t.Sleep(time.Hour)
			return errors.Join(err, t.Shield(func() error {
				return t.Timeout(time.Second, func() error { return sayGoodbye(t) })
			}))
		})
		say(t, err)
		return nil
	})
	// Output:
	// 1.1s: said goodbye
	// 1.1s: deadline has elapsed
}

// Unlike a Timeout around Await, WaitFor also ends the task that it gives up on.
func ExampleWaitFor() {
	onVirtualTime(func(t *loop.Task) error {
		job := t.Loop().Go(func(t *loop.Task) error {
			defer say(t, "job ended")
			return t.Sleep(time.Hour)
		})
		_, err := loop.WaitFor(t, time.Minute, job)
		say(t, err)
		return nil
	})
	// Output:
	// 1m0s: job ended
	// 1m0s: deadline has elapsed
}

// Another goroutine reads the loop's state by running a task there.
func ExampleSubmit() {
	l, err := loop.New()
	if err != nil {
		panic(err)
	}
	stock := map[string]int{"bolts": 12} // belongs to the loop

	go func() {
		defer l.Stop()
		fmt.Println(loop.Submit(context.Background(), l, func(*loop.Task) (int, error) {
			return stock["bolts"], nil
		}))
	}()
	if err := errors.Join(l.Run(context.Background()), l.Close()); err != nil {
		panic(err)
	}
	// Output: 12 <nil>
}
