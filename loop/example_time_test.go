package loop_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// A paused clock moves only when it is told to.
func ExampleFakeClock_Advance() {
	clock := loop.NewFakeClock()
	l, err := loop.New(loop.WithClock(clock))
	if err != nil {
		log.Fatal(err)
	}
	l.CallLater(5*time.Second, func() { fmt.Println("ding") })

	for _, step := range []time.Duration{4 * time.Second, time.Second} {
		clock.Advance(step)
		fmt.Println("at", clock.Elapsed())
		if err := l.RunFor(0); err != nil {
			log.Fatal(err)
		}
	}
	if err := l.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// at 4s
	// at 5s
	// ding
}

// The clock jumps while everyone is just waiting, and not while a helper job works.
func ExampleAutojump() {
	clock := loop.NewFakeClock(loop.Autojump())
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		if err := t.Sleep(30 * time.Second); err != nil {
			return err
		}
		fmt.Println("after the nap:", clock.Elapsed())

		job := loop.Offload(t.Loop(), func(context.Context) (int, error) {
			time.Sleep(50 * time.Millisecond)
			return 0, nil
		})
		_, err := loop.WaitFor(t, 5*time.Second, job)
		fmt.Println("helper done before the 5 s deadline:", clock.Elapsed() < 35*time.Second)
		return err
	}, loop.WithClock(clock))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// after the nap: 30s
	// helper done before the 5 s deadline: true
}

// A hold tells the loop of real work that it cannot see.
func ExampleLoop_Hold() {
	clock := loop.NewFakeClock(loop.Autojump(), loop.FreezeWhileBusy())
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		l := t.Loop()
		rows, settle := loop.NewPromise[int](l)
		release := l.Hold("query")
		go func() {
			defer release() // after the Post, so that no jump comes between the two
			time.Sleep(20 * time.Millisecond)
			if err := l.Post(func() { settle(3, nil) }); err != nil {
				log.Print(err)
			}
		}()
		n, err := loop.WaitFor(t, time.Millisecond, rows)
		fmt.Println(n, "rows after", clock.Elapsed())
		return err
	}, loop.WithClock(clock))
	if err != nil {
		log.Fatal(err)
	}
	// Output: 3 rows after 0s
}

// RunFor steps a paused clock from deadline to deadline.
func ExampleLoop_RunFor() {
	clock := loop.NewFakeClock()
	l, err := loop.New(loop.WithClock(clock))
	if err != nil {
		log.Fatal(err)
	}
	l.CallEvery(20*time.Minute, loop.Skip, func() { fmt.Println("sweep at", clock.Elapsed()) })
	if err := l.RunFor(time.Hour); err != nil {
		log.Fatal(err)
	}
	if err := l.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// sweep at 20m0s
	// sweep at 40m0s
	// sweep at 1h0m0s
}

// An idle timeout is one timer that each sign of life pushes back.
func ExampleTimer_Reset() {
	clock := loop.NewFakeClock(loop.Autojump())
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		l := t.Loop()
		idle := l.CallLater(time.Minute, func() { fmt.Println("idle at", clock.Elapsed()) })
		l.CallLater(45*time.Second, func() { idle.Reset(time.Minute) })
		return t.Sleep(time.Hour)
	}, loop.WithClock(clock))
	if err != nil {
		log.Fatal(err)
	}
	// Output: idle at 1m45s
}
