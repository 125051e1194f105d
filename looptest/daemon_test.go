package looptest_test

import (
	"bytes"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

// A daemon starts a server, and returns its address.
type daemon func(*loop.Task, *loopnet.Network, ...loopnet.Option) net.Addr

func onAccept(accept func(*loopnet.Conn)) daemon {
	return func(_ *loop.Task, n *loopnet.Network, opts ...loopnet.Option) net.Addr {
		ln := testutil.Must(n.Listen("tcp", "127.0.0.1:0", opts...))
		ln.OnAccept(accept)
		return ln.Addr()
	}
}

func onPacket(fn func([]byte)) daemon {
	return func(_ *loop.Task, n *loopnet.Network, opts ...loopnet.Option) net.Addr {
		pc := testutil.Must(n.ListenPacket("udp", "127.0.0.1:0", opts...))
		pc.OnPacket(func(data []byte, _ net.Addr) { fn(data) })
		return pc.LocalAddr()
	}
}

// sendTo returns a test's main, which sends the pieces a second apart. It leaves the connection to Close.
func sendTo(d daemon, pieces []string, opts ...loopnet.Option) func(*loop.Task) error {
	return func(task *loop.Task) error {
		n := loopnet.New(task.Loop())
		addr := d(task, n, opts...)
		c := testutil.Must(n.Dial(task, addr.Network(), addr.String()))
		for _, piece := range pieces {
			if err := c.Send([]byte(piece)); err != nil {
				return err
			}
			if err := task.Sleep(time.Second); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestAConnectionsPanicFailsTheTestUnlessItIsTaken(t *testing.T) {
	for name, d := range map[string]daemon{
		"OnAccept": onAccept(func(*loopnet.Conn) { panic("planted") }),
		"OnData":   onAccept(func(c *loopnet.Conn) { c.OnData(func([]byte) int { panic("planted") }) }),
		"OnClose":  onAccept(func(c *loopnet.Conn) { c.OnClose(func(error) { panic("planted") }) }),
		"OnPacket": onPacket(func([]byte) { panic("planted") }),
		"handler": func(task *loop.Task, n *loopnet.Network, opts ...loopnet.Option) net.Addr {
			ln := testutil.Must(n.Listen("tcp", "127.0.0.1:0", opts...))
			task.Loop().Go(func(task *loop.Task) error {
				return ln.Serve(task, func(task *loop.Task, _ *loopnet.Conn) error {
					_ = task.Park() // until the loop closes
					panic("planted")
				})
			})
			return ln.Addr()
		},
	} {
		t.Run(name, func(t *testing.T) {
			main := sendTo(d, []string{"x"})
			testutil.Contains(t, failuresOf(t, main), "panic: planted", "loopnet.WithErrorHandler")
			testutil.Contains(t, testutil.Failures(t, func(tb testing.TB) {
				_ = looptest.New(tb).RunTask(tb.Context(), main) // the test fails even if it ignores this
			}), "panic: planted")

			var taken error
			looptest.Run(t, sendTo(d, []string{"x"}, loopnet.WithErrorHandler(func(err error) { taken = err })))
			testutil.Contains(t, taken, "planted")
		})
	}
}

func TestChildPanicsInABubble(t *testing.T) {
	if os.Getenv("LOOPTEST_PANIC") == "" {
		t.Skip("another test runs this one")
	}
	main := sendTo(onPacket(func([]byte) { panic("planted") }), []string{"x"})
	looptest.Bubble(t, func(_ *testing.T, task *loop.Task) error { return main(task) })
}

func TestAConnectionsPanicFailsABubble(t *testing.T) {
	cmd := testutil.Child(t, "^TestChildPanicsInABubble$", "LOOPTEST_PANIC=1")
	out, err := cmd.CombinedOutput()
	testutil.Contains(t, string(out), "panic: planted", "loopnet.WithErrorHandler")
	testutil.Contains(t, err, "exit status 1")
}

func TestAKeptSliceIsOverwritten(t *testing.T) {
	line := strings.Repeat("a long line ", 10) + "\n"
	for name, c := range map[string]struct {
		daemon func(keep func([]byte)) daemon
		pieces []string
	}{
		"whole":    {lineKeeper, []string{line}},
		"buffered": {lineKeeper, []string{line[:5], line[5:] + "re", "st"}},
		"datagram": {onPacket, []string{line}},
	} {
		for harness, run := range map[string]func(*testing.T, func(*loop.Task) error){
			"Run": func(t *testing.T, main func(*loop.Task) error) { looptest.Run(t, main) },
			"Bubble": func(t *testing.T, main func(*loop.Task) error) {
				looptest.Bubble(t, func(_ *testing.T, task *loop.Task) error { return main(task) })
			},
		} {
			t.Run(name+"/"+harness, func(t *testing.T) {
				var copied, whenDone string
				run(t, func(task *loop.Task) error {
					return sendTo(c.daemon(func(data []byte) {
						copied = string(data)
						task.Loop().CallSoon(func() { whenDone = string(data) })
					}), c.pieces)(task)
				})
				testutil.Equal(t, copied, line)
				testutil.Contains(t, whenDone, "STALE: copy what you keep")
			})
		}
	}
}

func lineKeeper(keep func([]byte)) daemon {
	return onAccept(func(c *loopnet.Conn) {
		c.OnData(func(data []byte) int {
			n := bytes.IndexByte(data, '\n') + 1
			if n > 0 {
				keep(data[:n])
			}
			return n
		})
	})
}
