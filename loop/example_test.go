package loop_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// Callbacks run one at a time, so they share state without locks.
func Example() {
	l, err := loop.New()
	if err != nil {
		log.Fatal(err)
	}
	beats := 0
	l.CallEvery(time.Millisecond, loop.Skip, func() {
		beats++
		fmt.Println("beat", beats)
		if beats == 3 {
			l.Stop()
		}
	})
	if err := errors.Join(l.Run(context.Background()), l.Close()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// beat 1
	// beat 2
	// beat 3
}

// Post is how another goroutine reaches the loop's state.
func ExampleLoop_Post() {
	l, err := loop.New()
	if err != nil {
		log.Fatal(err)
	}
	total := 0
	go func() {
		for _, n := range []int{1, 2, 3} {
			if err := l.Post(func() { total += n }); err != nil {
				log.Print(err)
			}
		}
		l.Stop()
	}()
	if err := errors.Join(l.Run(context.Background()), l.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(total)
	// Output: 6
}

func ExampleLoop_Watch() {
	r, w, err := os.Pipe()
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	l, err := loop.New()
	if err != nil {
		log.Fatal(err)
	}
	_, err = l.Watch(int(r.Fd()), poller.Read, func(poller.Interest) {
		buf := make([]byte, 64)
		n, err := r.Read(buf) // it is ready, so this does not block
		l.Report(err)
		fmt.Printf("%s\n", buf[:n])
		l.Stop()
	})
	if err != nil {
		log.Fatal(err)
	}
	l.CallSoon(func() { fmt.Fprint(w, "hello") })
	if err := errors.Join(l.Run(context.Background()), l.Close()); err != nil {
		log.Fatal(err)
	}
	// Output: hello
}

// Work that blocks goes to a helper goroutine, and its result comes back on the loop.
func ExampleOffload() {
	l, err := loop.New()
	if err != nil {
		log.Fatal(err)
	}
	stat := loop.Offload(l, func(context.Context) (os.FileInfo, error) { return os.Stat("/") })
	stat.OnDone(func(info os.FileInfo, err error) {
		fmt.Println("a directory:", err == nil && info.IsDir())
		l.Stop()
	})
	if err := errors.Join(l.Run(context.Background()), l.Close()); err != nil {
		log.Fatal(err)
	}
	// Output: a directory: true
}

// With a handler, a panic in one callback does not end the loop.
func ExampleWithErrorHandler() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		t.Loop().CallSoon(func() { panic("oops") })
		defer fmt.Println("still running")
		return t.Yield()
	}, loop.WithErrorHandler(func(err error) {
		if p, ok := errors.AsType[*loop.PanicError](err); ok {
			fmt.Println("caught:", p.Value)
		}
	}))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// caught: oops
	// still running
}

// Run makes a loop, runs one task on it, and closes it.
func ExampleRun() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		return t.Timeout(time.Millisecond, func() error {
			return t.Sleep(time.Minute) // so err is ErrElapsed
		})
	})
	fmt.Println(errors.Is(err, loop.ErrElapsed))
	// Output: true
}
