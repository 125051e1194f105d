// Package mistakes makes each mistake of docs/mistakes.md, so its tests fail.
package mistakes

import (
	"context"
	"fmt"
	"log"
	"net"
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

// explore runs the script under one seed, beside the hosts that setUp adds.
func explore(t *testing.T, setUp func(*loopsim.World)) {
	loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
		setUp(w)
		if err := w.Run(func(t *loop.Task, _ *loopnet.Network) error { return t.Sleep(2 * time.Hour) }); err != nil {
			t.Fatal(err)
		}
	})
}

func TestLease(t *testing.T) {
	explore(t, func(w *loopsim.World) {
		w.Host("server", func(t *loop.Task, _ *loopnet.Network) error {
			granted := time.Now()
			for time.Since(granted) < time.Minute { // the lease
				if err := t.Sleep(time.Second); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestTouchAnotherHost(t *testing.T) {
	explore(t, func(w *loopsim.World) {
		var elected loopsync.Event // shared by the hosts
		w.Host("a", func(t *loop.Task, _ *loopnet.Network) error { return elected.Wait(t) })
		w.Host("b", func(t *loop.Task, _ *loopnet.Network) error {
			t.Loop().CallLater(time.Second, elected.Set)
			return nil
		})
	})
}

func TestLoopOnAHost(t *testing.T) {
	compact := func(*loop.Task) error { return nil }
	explore(t, func(w *loopsim.World) {
		w.Host("server", func(t *loop.Task, _ *loopnet.Network) error {
			return loop.Run(t.Context(), compact) // on a host
		})
	})
}

func TestEndlessWait(t *testing.T) {
	var ready loopsync.Event
	heartbeat := func() {}
	looptest.Run(t, func(t *loop.Task) error {
		t.Loop().CallEvery(time.Minute, loop.Burst, heartbeat)
		return ready.Wait(t) // nobody sets it
	})
}

// sendPacket has fn receive one datagram.
func sendPacket(t *testing.T, text string, fn func([]byte, net.Addr)) {
	looptest.Run(t, func(t *loop.Task) error {
		pc, err := loopnet.New(t.Loop()).ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		pc.OnPacket(fn)
		if err := pc.SendTo([]byte(text), pc.LocalAddr()); err != nil {
			return err
		}
		return t.Sleep(time.Second)
	})
}

func TestKeptSlice(t *testing.T) {
	const want = "sensors/kitchen/temperature"
	var topic []byte
	sendPacket(t, want, func(data []byte, _ net.Addr) {
		topic = data // only lent
	})
	if string(topic) != want {
		t.Fatalf("\ngot %q", topic)
	}
}

func TestCallbackPanics(t *testing.T) {
	var kind byte
	sendPacket(t, "", func(data []byte, _ net.Addr) {
		kind = data[0] // a datagram may be empty
	})
	t.Log(kind)
}
