// Package mistakes makes each mistake of docs/mistakes.md, so its tests fail, or pass when they should not.
package mistakes

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

func TestBlockingCall(t *testing.T) {
	looptest.Run(t, func(*loop.Task) error {
		time.Sleep(time.Minute)
		return nil
	})
}

func TestMutex(t *testing.T) {
	var mu sync.Mutex
	refresh := func(t *loop.Task) error {
		mu.Lock()
		defer mu.Unlock()
		return t.Sleep(time.Second) // suspends with the mutex held
	}
	looptest.Run(t, func(t *loop.Task) error {
		t.Loop().Go(refresh)
		return refresh(t)
	})
}

func TestWriterThatLocks(t *testing.T) {
	looptest.Run(t, func(t *loop.Task) error {
		n := loopnet.New(t.Loop())
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		conn, err := n.Dial(t, "tcp", ln.Addr().String()) // nobody reads it
		if err != nil {
			return err
		}
		logger := log.New(conn, "", 0) // shared by several tasks
		chatter := func(*loop.Task) error {
			for {
				logger.Print(strings.Repeat("x", 1<<10))
			}
		}
		t.Loop().Go(chatter)
		return chatter(t)
	})
}

// A loop that is asleep does not notice the call. The race detector does.
func TestOtherGoroutine(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	t.Fatal(loop.Run(ctx, func(t *loop.Task) error {
		l := t.Loop()
		var done loopsync.Event
		go func() {
			time.Sleep(50 * time.Millisecond)
			l.CallSoon(done.Set) // not on the loop's goroutine
		}()
		return done.Wait(t)
	}))
}

func TestSubmitFromTheLoop(t *testing.T) {
	take := func(*loop.Task) (int, error) { return 1, nil }
	looptest.Run(t, func(t *loop.Task) error {
		_, err := loop.Submit(t.Context(), t.Loop(), take) // in a task
		return err
	})
}

func TestTimeNow(t *testing.T) {
	loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
		err := w.Run(func(t *loop.Task, n *loopnet.Network) error {
			c, err := n.Dial(t, "udp", "localhost:9")
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(c, "sent at", time.Now())
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

// This passes, although a real loss of power could take the file.
func TestRealDisk(t *testing.T) {
	loopsim.Explore(t, 20, func(t *testing.T, w *loopsim.World) {
		name := filepath.Join(t.TempDir(), "count")
		w.Host("server", func(*loop.Task, *loopnet.Network) error {
			return os.WriteFile(name, []byte("42"), 0o600) // never synced
		})
		err := w.Run(func(*loop.Task, *loopnet.Network) error {
			w.Crash("server")
			return nil
		})
		if data, _ := os.ReadFile(name); err != nil || string(data) != "42" {
			t.Fatalf("got %q and error %v", data, err)
		}
	})
}
