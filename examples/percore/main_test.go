package main

import (
	"bufio"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// converse runs the store, and checks what two clients get for their requests, one after the other.
func converse(t *testing.T, task *loop.Task) error {
	n := loopnet.New(task.Loop())
	ln := testutil.Must(n.Listen("tcp", "127.0.0.1:0"))
	ask := func(requests string) string {
		c := testutil.Must(n.Dial(task, "tcp", ln.Addr().String()))
		defer c.Close()
		testutil.Check(t, c.Send([]byte(requests)))
		testutil.Check(t, c.CloseWrite())
		return string(testutil.Must(io.ReadAll(c)))
	}
	return task.Group(func(g *loop.Group) error {
		g.Go(func(task *loop.Task) error { return serve(task, ln) })
		testutil.Equal(t, ask("add a\nadd b\nadd a\nadd c\nadd cut"), "1\n1\n2\n1\n")
		testutil.Equal(t, ask("get a\nget d\ncount\nadd\n"), "2\n0\n3\nerror: want add KEY, get KEY or count\n")
		return ln.Close()
	})
}

func TestOnRealTime(t *testing.T) {
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error { return converse(t, task) }))
}

func TestOnVirtualTime(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error { return converse(t, task) })
}

// In a storm, with 1 to 4 loops by the seed, a counter never gives one value twice or counts more than was sent.
func TestStorm(t *testing.T) {
	seeds := 100
	if testing.Short() {
		seeds = 10
	}
	loopsim.Explore(t, seeds, func(t *testing.T, w *loopsim.World) {
		boots := 0 // a restart empties the store, so each boot has keys of its own
		w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
			boots++
			return serve(task, testutil.Must(n.Listen("tcp", ":7000", loopnet.WithErrorHandler(func(error) {}))))
		})
		sent, highest, seen := map[string]int{}, map[string]int{}, map[string]bool{}
		// session returns why its connection ended.
		session := func(task *loop.Task, n *loopnet.Network) error {
			boot := boots
			c, err := n.Dial(task, "tcp", "server:7000", loopnet.WithDialTimeout(time.Second))
			if err != nil {
				return err
			}
			defer c.Close()
			c.SetIdleTimeout(time.Second)
			for replies := bufio.NewReader(c); boot == boots && err == nil; err = task.Sleep(50 * time.Millisecond) {
				key, value := fmt.Sprint(boot, "/", w.Rand().IntN(8)), 0
				before := highest[key]
				sent[key]++
				_, _ = fmt.Fprintln(c, "add", key) // a failure shows in the read
				reply, err := replies.ReadString('\n')
				if err != nil {
					return err
				}
				testutil.Must(fmt.Sscan(reply, &value))
				if value <= before || value > sent[key] || seen[key+"="+reply] {
					t.Errorf("counter %s gave %d after %d, with %d requests sent", key, value, before, sent[key])
				}
				highest[key], seen[key+"="+reply] = max(highest[key], value), true
			}
			return err
		}
		testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
			return task.Group(func(g *loop.Group) error {
				defer g.Cancel()
				for range 6 {
					g.Go(func(task *loop.Task) error {
						for task.Sleep(100*time.Millisecond) == nil {
							_ = session(task, n) // in a storm, connections fail
						}
						return nil
					})
				}
				testutil.Check(t, w.Storm(task, 10*time.Second, loopsim.UsualFaults))
				during := len(seen)
				testutil.Check(t, task.Sleep(3*time.Second))
				if len(seen) == during {
					t.Error("the store did not answer after the storm")
				}
				return nil
			})
		}))
	})
}
