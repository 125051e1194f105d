package loopsim_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// echoServer is an ordinary daemon, which runs on the real network too.
func echoServer(t *loop.Task, n *loopnet.Network) error {
	ln, err := n.Listen("tcp", ":7")
	if err != nil {
		return err
	}
	return ln.Serve(t, func(_ *loop.Task, c *loopnet.Conn) error {
		_, _ = io.Copy(c, c) // a client that vanishes is no failure of the server's
		return nil
	})
}

// A stream waits out a short partition, and loses nothing.
func Example() {
	w := loopsim.New(1)
	w.SetLatency(10*time.Millisecond, 10*time.Millisecond)
	w.Host("server", echoServer)

	err := w.Run(func(t *loop.Task, n *loopnet.Network) error {
		c, err := n.Dial(t, "tcp", "server:7")
		if err != nil {
			return err
		}
		w.Partition("client", "server")
		t.Loop().CallLater(time.Minute, func() { w.Heal("client", "server") })

		start := t.Loop().Now()
		fmt.Fprintln(c, "hello")
		reply, err := bufio.NewReader(c).ReadString('\n')
		fmt.Printf("%q after %v\n", reply, t.Loop().Since(start))
		return err
	})
	fmt.Println("error:", err)
	// Output:
	// "hello\n" after 1m0.02s
	// error: <nil>
}

func ExampleWorld_Invariant() {
	w := loopsim.New(1)
	holders := 0
	for _, name := range []string{"a", "b"} {
		w.Host(name, func(t *loop.Task, _ *loopnet.Network) error {
			holders++ // without asking the other
			defer func() { holders-- }()
			return t.Sleep(time.Second)
		})
	}
	w.Invariant(func() error {
		if holders > 1 {
			return fmt.Errorf("%d hosts hold the lock", holders)
		}
		return nil
	})
	fmt.Println(w.Run(func(t *loop.Task, _ *loopnet.Network) error { return t.Sleep(time.Minute) }))
	// Output:
	// loopsim: invariant broken at 0s, after a step of host "b": 2 hosts hold the lock
}

func ExampleWorld_SetTrace() {
	w := loopsim.New(1)
	w.SetLatency(time.Millisecond, time.Millisecond)
	w.SetTrace(os.Stdout)
	w.Host("server", echoServer)

	err := w.Run(func(t *loop.Task, n *loopnet.Network) error {
		c, err := n.Dial(t, "tcp", "server:7")
		if err != nil {
			return err
		}
		w.Restart("server")
		_, err = c.Read(make([]byte, 1))
		return err
	})
	fmt.Println(err)
	// Output:
	// 0.000000000s  server    boot
	// 0.000000000s  client    boot
	// 0.000000000s  client    send #1 SYN client:32768 -> server:7
	// 0.001000000s  server    receive #1 SYN client:32768 -> server:7
	// 0.001000000s  server    send #2 SYN-ACK server:7 -> client:32768
	// 0.002000000s  client    receive #2 SYN-ACK server:7 -> client:32768
	// 0.002000000s  client    send #3 ACK client:32768 -> server:7
	// 0.002000000s  server    crash
	// 0.002000000s  server    boot
	// 0.003000000s  server    receive #3 ACK client:32768 -> server:7
	// 0.003000000s  server    send #4 RST server:7 -> client:32768
	// 0.004000000s  client    receive #4 RST server:7 -> client:32768
	// read tcp 10.0.0.1:32768->10.0.0.2:7: read: connection reset by peer
}

// A storm finds that a daemon acknowledges what it has not synced. In a test, Explore
// would try the seeds, and also say which of the faults were needed.
func ExampleWorld_Storm() {
	for seed := range uint64(100) {
		w, acknowledged := loopsim.New(seed), 0
		w.Host("counter", func(t *loop.Task, _ *loopnet.Network) error {
			stored, err := loopfs.ReadFile(t, "count")
			if err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
			if len(stored) < acknowledged {
				return errors.New("an acknowledged count was lost")
			}
			for t.Sleep(time.Second) == nil {
				// The bug: WriteFile does not sync. ReplaceFile would be right.
				if err := loopfs.WriteFile(t, "count", make([]byte, acknowledged+1), 0o600); err != nil {
					return err
				}
				acknowledged++
			}
			return nil
		})
		err := w.Run(func(t *loop.Task, _ *loopnet.Network) error { return w.Storm(t, time.Minute, loopsim.UsualFaults) })
		if err != nil {
			fmt.Println(errors.Unwrap(err))
			break
		}
	}
	// Output: an acknowledged count was lost
}
