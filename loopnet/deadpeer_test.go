package loopnet_test

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// beatUntilIdle gives c an idle timeout of three intervals, and sends on it once in each until it closes.
func (r *rig) beatUntilIdle(c *loopnet.Conn, interval time.Duration) (closed *loop.Future[struct{}]) {
	c.SetIdleTimeout(3 * interval)
	echo(c)
	var beat func()
	beat = func() {
		if err := c.Send([]byte("beat\n")); err == nil {
			r.loop.CallLater(interval, beat)
		}
	}
	beat()
	return r.closeOf(c)
}

func TestHeartbeatsToASilentPeerThatIsAliveAreNotIdle(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		collect(a)
		closed := r.beatUntilIdle(b, 10*time.Second)
		r.sleep(time.Hour)
		testutil.Equal(r, closed.Ready(), false)
	})
}

func TestHeartbeatsToADeadMachineAreIdle(t *testing.T) {
	for name, kill := range map[string]func(*loopsim.World){
		"crash":             func(w *loopsim.World) { w.Crash("peer") },
		"partition":         func(w *loopsim.World) { w.Partition("peer", "client") },
		"one-way partition": func(w *loopsim.World) { w.PartitionOneWay("peer", "client") },
	} {
		t.Run(name, func(t *testing.T) {
			w := loopsim.New(1)
			w.Host("peer", func(task *loop.Task, n *loopnet.Network) error {
				testutil.Must(n.Listen("tcp", ":1")).OnAccept(func(c *loopnet.Conn) { collect(c) })
				return task.Sleep(time.Hour)
			})
			testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
				r := newRig(t, task, tcp)
				closed := r.beatUntilIdle(testutil.Must(n.Dial(task, "tcp", "peer:1")), 10*time.Second)
				r.sleep(95 * time.Second)
				kill(w)
				r.closesIdleAfter(closed, 35*time.Second, 39*time.Second) // from the first beat that is lost
				return nil
			}))
		})
	}
}

func TestResetClosesAPausedConnection(t *testing.T) {
	for _, tr := range []transport{tcp, tlsTCP} {
		onBoth(t, tr, func(r *rig) {
			for _, unread := range []string{"", "kept"} {
				a, b := r.pair()
				got, closed := collect(b), r.closeOf(b)
				b.PauseReading()
				r.send(a, unread)
				r.rest()
				a.Abort()
				r.rest()
				testutil.Equal(r, closed.Ready(), unread == "")
				b.ResumeReading()
				testutil.ErrorIs(r, r.await(closed), syscall.ECONNRESET)
				testutil.Equal(r, got.String(), unread)
			}
		})
	}
}

func TestResetClosesAPausedUnixPacketConnection(t *testing.T) {
	if testutil.Kernel != "linux" {
		t.Skip("only Linux resets a Unix connection that is closed with input unread")
	}
	onKernel(t, transport{network: "unixpacket"}, func(r *rig) {
		for _, unread := range []string{"", "kept"} {
			a, b := r.pair()
			got, closed := collect(b), r.closeOf(b)
			b.PauseReading()
			r.send(b, "never read")
			if unread != "" {
				r.send(a, unread)
			}
			a.Abort()
			r.rest()
			testutil.Equal(r, closed.Ready(), unread == "")
			b.ResumeReading()
			testutil.ErrorIs(r, errors.Join(r.await(closed), errors.Join(r.errors...)), syscall.ECONNRESET)
			testutil.Equal(r, got.String(), unread)
		}
	})
}
