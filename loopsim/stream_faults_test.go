package loopsim_test

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// withConnection connects the client to a host "server" that reads nothing, and gives the script both ends.
func withConnection(t *testing.T, w *loopsim.World, script func(task *loop.Task, client, server *loopnet.Conn)) {
	t.Helper()
	var server *loopnet.Conn
	w.Host("server", func(_ *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.Listen("tcp", ":7", loopnet.WithErrorHandler(func(error) {}))).OnAccept(func(c *loopnet.Conn) { server = c })
		return nil
	})
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		client := dial(task, n)
		sleep(task, time.Second)
		script(task, client, server)
		return nil
	})
}

// sendNow has c send text, and lets its loop take a turn.
func sendNow(task *loop.Task, c *loopnet.Conn, text string) {
	if err := c.Send([]byte(text)); err != nil {
		panic(err)
	}
	sleep(task, 1)
}

func fixedLatency() *loopsim.World {
	w := loopsim.New(1)
	w.SetLatency(latency, latency)
	return w
}

func TestWhatNeedsRetransmissionIsGoneWithItsSocket(t *testing.T) {
	faults := map[string]func(w *loopsim.World, on bool){
		"partition": func(w *loopsim.World, on bool) {
			w.Heal("client", "server")
			if on {
				w.Partition("client", "server")
			}
		},
		"loss": func(w *loopsim.World, on bool) { w.SetLoss(map[bool]float64{true: 1}[on]) },
	}
	for fault, set := range faults {
		for _, ending := range []string{"restart", "crash", "abort", "close and restart", "close", "kill"} {
			// The socket goes either before the first attempt to deliver has failed, or after.
			for _, delay := range []time.Duration{0, time.Second} {
				t.Run(fmt.Sprint(fault, "/", ending, "/", delay), func(t *testing.T) {
					w := fixedLatency()
					withConnection(t, w, func(task *loop.Task, client, server *loopnet.Conn) {
						sendNow(task, server, "old")
						set(w, true)
						sleep(task, delay)
						switch ending {
						case "restart":
							w.Restart("server")
						case "crash":
							w.Crash("server")
						case "kill":
							w.Kill("server")
						case "abort":
							server.Abort()
						default:
							server.Close()
							sleep(task, 1)
							if ending != "close" {
								w.Restart("server")
							}
						}
						sleep(task, time.Minute)
						if !w.Up("server") {
							w.Restart("server")
						}
						set(w, false)
						got, err := io.ReadAll(client)
						if ending == "close" || ending == "kill" { // the kernel goes on retransmitting
							testutil.Equal(t, string(got), "old")
						} else {
							testutil.Equal(t, string(got), "")
							testutil.ErrorIs(t, err, syscall.ECONNRESET)
						}
					})
				})
			}
		}
	}
}

func TestOnlyACrashCutsALargeWrite(t *testing.T) {
	const piece = 16 << 10
	received := func(size int, end func(*loopsim.World, string)) map[int]bool {
		sizes := map[int]bool{}
		for seed := range uint64(24) {
			w := loopsim.New(seed)
			withConnection(t, w, func(task *loop.Task, client, server *loopnet.Conn) {
				sendNow(task, server, strings.Repeat("x", size))
				sendNow(task, server, "!")
				end(w, "server")
				got, _ := io.ReadAll(client)
				testutil.Equal(t, strings.HasSuffix(string(got), "!"), len(got) == size+1)
				sizes[len(got)] = true
			})
		}
		return sizes
	}
	testutil.Equal(t, fmt.Sprint(received(piece, (*loopsim.World).Restart)), fmt.Sprint(map[int]bool{piece + 1: true}))
	testutil.Equal(t, fmt.Sprint(received(3*piece, (*loopsim.World).Kill)), fmt.Sprint(map[int]bool{3*piece + 1: true}))
	testutil.Equal(t, fmt.Sprint(received(3*piece, (*loopsim.World).Restart)), fmt.Sprint(map[int]bool{piece: true, 2 * piece: true, 3*piece + 1: true}))
}

// closeError returns where the error that closes c will be, and when.
func closeError(w *loopsim.World, c *loopnet.Conn) (err *error, after *time.Duration) {
	err, after = new(error), new(time.Duration)
	start := w.Now()
	c.OnData(func(data []byte) int { return len(data) })
	c.OnClose(func(cause error) { *err, *after = cause, w.Now().Sub(start) })
	return err, after
}

func TestResetConnsBreaksBothEndsAtOnce(t *testing.T) {
	w := fixedLatency()
	w.Host("other", echoServer)
	withConnection(t, w, func(task *loop.Task, client, server *loopnet.Conn) {
		other := testutil.Must(loopnet.New(task.Loop()).Dial(task, "tcp", "other:7"))
		sendNow(task, server, "arrived")
		sleep(task, time.Second)
		sendNow(task, server, "in flight")
		serverErr, after := closeError(w, server)
		w.Partition("client", "server")
		w.ResetConns("server", "client")

		start := w.Now()
		got, err := io.ReadAll(client)
		testutil.Equal(t, string(got), "arrived")
		testutil.ErrorIs(t, err, syscall.ECONNRESET)
		testutil.Equal(t, w.Now(), start)
		testutil.Check(t, echo(other, "untouched"))
		testutil.ErrorIs(t, *serverErr, syscall.ECONNRESET)
		testutil.Equal(t, *after, 0)
	})
}

func TestTCPTimeouts(t *testing.T) {
	partition := func(w *loopsim.World) { w.Partition("client", "server") }
	for name, c := range map[string]struct {
		fault func(*loopsim.World)
		write bool
		want  time.Duration // zero for never
	}{
		"healthy":           {func(*loopsim.World) {}, true, 0},
		"idle":              {partition, false, 150 * time.Second},
		"idle, one way":     {func(w *loopsim.World) { w.PartitionOneWay("server", "client") }, false, 150 * time.Second},
		"idle, crash":       {func(w *loopsim.World) { w.Crash("server") }, false, 150 * time.Second},
		"idle, total loss":  {func(w *loopsim.World) { w.SetLoss(1) }, false, 150 * time.Second},
		"idle, stall":       {func(w *loopsim.World) { w.Stall("server", time.Hour) }, false, 0},
		"undelivered":       {partition, true, 925 * time.Second},
		"undelivered, loss": {func(w *loopsim.World) { w.SetLoss(1) }, true, 925 * time.Second},
		"turned off":        {func(w *loopsim.World) { partition(w); w.SetTCPTimeouts(false) }, true, 0},
		"healed":            {func(w *loopsim.World) { partition(w); w.Heal("client", "server") }, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := fixedLatency()
			withConnection(t, w, func(task *loop.Task, client, _ *loopnet.Conn) {
				sleep(task, time.Hour)
				err, after := closeError(w, client)
				c.fault(w)
				if c.write {
					testutil.Check(t, client.Send([]byte("x")))
				}
				sleep(task, time.Hour)
				testutil.Equal(t, *after, c.want)
				if c.want != 0 {
					testutil.ErrorIs(t, *err, syscall.ETIMEDOUT)
				}
			})
		})
	}
}

func TestTCPTimeoutsHideNoDeadlock(t *testing.T) {
	w := steadyWorld(echoServer)
	testutil.ErrorIs(t, w.Run(func(task *loop.Task, n *loopnet.Network) error { return readByte(dial(task, n)) }), loop.ErrDeadlock)
}
