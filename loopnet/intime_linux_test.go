package loopnet_test

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// frameWaits are ways to give a frame one second to arrive. Each calls done if all of it comes in time.
var frameWaits = map[string]func(l *loop.Loop, c *loopnet.Conn, size int, done func()){
	"watchdog": func(l *loop.Loop, c *loopnet.Conn, size int, done func()) {
		watchdog := l.CallLater(time.Second, c.Abort)
		c.OnData(func(data []byte) int {
			size -= len(data)
			if size == 0 && watchdog.Cancel() {
				done()
			}
			return len(data)
		})
	},
	"deadline": func(l *loop.Loop, c *loopnet.Conn, size int, done func()) {
		_ = c.SetReadDeadline(l.Now().Add(time.Second)) // the connection is open
		l.Go(func(*loop.Task) error {
			if _, err := io.ReadFull(c, make([]byte, size)); err == nil {
				done()
			}
			return nil
		})
	},
}

func TestFrameOfSeveralReadsThatCameInTimeWins(t *testing.T) {
	const size = 100_000
	unix := streams[1] // a TCP receiver may have room for only part of the frame
	for name, wait := range frameWaits {
		for _, unix.tls = range []bool{false, true} {
			onKernel(t, unix, func(r *rig) {
				a, b := r.pair()
				inTime := false
				wait(r.loop, b, size, func() { inTime = true })
				r.check(r.task.Settle())
				r.send(a, noise[:size])
				r.loop.CallSoon(func() { r.loop.Clock().Advance(2 * time.Second) }) // after the flush, and before any read
				r.rest()
				if !inTime {
					r.Errorf("%s, TLS %v: the frame was timed out", name, r.tls)
				}
			})
		}
	}
}

func TestFramesThatCameDuringAStallWin(t *testing.T) {
	const clients, frame = 50, "a whole request"
	for name, wait := range frameWaits {
		t.Run(name, func(t *testing.T) {
			w, inTime := loopsim.New(1), 0
			w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
				testutil.Must(n.Listen("tcp", ":80")).OnAccept(func(c *loopnet.Conn) {
					wait(task.Loop(), c, len(frame), func() { inTime++ })
				})
				return task.Sleep(time.Hour)
			})
			testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
				for range clients {
					c := testutil.Must(n.Dial(task, "tcp", "server:80"))
					testutil.Check(t, task.Sleep(100*time.Millisecond))
					w.Stall("server", 2*time.Second)
					testutil.Check(t, c.Send([]byte(frame)))
					testutil.Check(t, task.Sleep(3*time.Second))
				}
				return nil
			}))
			testutil.Equal(t, inTime, clients)
		})
	}
}

func TestClientsThatWereQueuedInTimeBeatATimer(t *testing.T) {
	const clients = 100 // more than the usual share of a turn
	onKernel(t, tcp, func(r *rig) {
		ln, accepted := r.listen(), 0
		ln.OnAccept(func(*loopnet.Conn) { accepted++ })
		r.loop.CallLater(time.Second, func() { r.check(ln.Close()) })
		for range clients {
			defer testutil.Must(net.Dial("tcp", ln.Addr().String())).Close()
		}
		r.loop.Clock().Advance(2 * time.Second)
		r.rest()
		testutil.Equal(t, accepted, clients)
	})
}
