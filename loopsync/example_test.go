package loopsync_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

// onVirtualTime runs main on a clock that jumps to the next timer whenever the loop is idle.
func onVirtualTime(main func(*loop.Task) error) {
	clock := loop.NewFakeClock(loop.Autojump())
	if err := loop.Run(context.Background(), main, loop.WithClock(clock)); err != nil {
		fmt.Println("failed:", err)
	}
}

// A consumer takes jobs until the producer closes the channel.
func ExampleChan() {
	onVirtualTime(func(t *loop.Task) error {
		jobs := loopsync.NewChan[string](1)
		t.Loop().Go(func(t *loop.Task) error {
			defer jobs.Close()
			return errors.Join(jobs.Send(t, "resize"), jobs.Send(t, "upload"))
		})
		for {
			job, err := jobs.Recv(t)
			if errors.Is(err, loopsync.ErrClosed) {
				return nil
			} else if err != nil {
				return err
			}
			fmt.Println(job)
		}
	})
	// Output:
	// resize
	// upload
}

// Select says which source is ready, and that source's own call does the rest.
func ExampleChan_select() {
	onVirtualTime(func(t *loop.Task) error {
		lines := loopsync.NewChan[string](0)
		t.Loop().Go(func(t *loop.Task) error { return lines.Send(t, "hello") })

		quiet := t.Loop().After(time.Minute)
		for {
			switch i, err := t.Select(lines, quiet); i {
			case 0:
				line, _ := lines.Recv(t) // cannot wait or be cancelled now
				fmt.Println(line)
				quiet.Reset(time.Minute)
			case 1:
				fmt.Println("a minute of silence")
				return nil
			default:
				return err
			}
		}
	})
	// Output:
	// hello
	// a minute of silence
}

// A task waits for an event, which a callback sets.
func Example() {
	onVirtualTime(func(t *loop.Task) error {
		var loaded loopsync.Event
		t.Loop().CallLater(3*time.Second, loaded.Set)
		err := loaded.Wait(t)
		fmt.Println("loaded after", t.Loop().Clock().Elapsed())
		return err
	})
	// Output: loaded after 3s
}

// Three tasks need a token. The lock sees to it that only the first fetches one.
func ExampleMutex() {
	var mu loopsync.Mutex
	var token string
	logIn := func(t *loop.Task) error {
		if err := mu.Lock(t); err != nil {
			return err
		}
		defer mu.Unlock()
		if token == "" {
			fmt.Println("fetching")
			if err := t.Sleep(time.Second); err != nil {
				return err
			}
			token = "t-1"
		}
		fmt.Println("using", token)
		return nil
	}
	onVirtualTime(func(t *loop.Task) error {
		return t.Group(func(g *loop.Group) error {
			g.Go(logIn)
			g.Go(logIn)
			return logIn(t)
		})
	})
	// Output:
	// fetching
	// using t-1
	// using t-1
	// using t-1
}

// At most two downloads run at a time.
func ExampleSemaphore() {
	onVirtualTime(func(t *loop.Task) error {
		slots := loopsync.NewSemaphore(2)
		return t.Group(func(g *loop.Group) error {
			for n := range 4 {
				if err := slots.Acquire(t); err != nil {
					return err
				}
				g.Go(func(t *loop.Task) error {
					defer slots.Release()
					fmt.Println("download", n, "starts at", t.Loop().Clock().Elapsed())
					return t.Sleep(time.Second)
				})
			}
			return nil
		})
	})
	// Output:
	// download 0 starts at 0s
	// download 1 starts at 0s
	// download 2 starts at 1s
	// download 3 starts at 1s
}

func ExampleRecv() {
	news := make(chan string)
	go func() { news <- "from a goroutine" }()
	onVirtualTime(func(t *loop.Task) error {
		item, err := loopsync.Recv(t, news)
		fmt.Println(item)
		return err
	})
	// Output: from a goroutine
}
