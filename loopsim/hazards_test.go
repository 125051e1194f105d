package loopsim

import (
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// errBitten is how a daemon with a planted bug fails.
var errBitten = errors.New("the planted bug has shown")

// checkPlantedBug runs a world with its bug until a seed fails with want, and checks the
// report of that seed for advice. The repaired world must pass every seed.
func checkPlantedBug(t *testing.T, want error, advice string, run func(w *World, repaired bool) error) {
	t.Helper()
	const seeds = 100
	for seed := range uint64(seeds) {
		if testing.Short() && seed == 20 {
			break
		}
		if err := run(New(seed), true); err != nil {
			t.Fatalf("the repaired daemon fails seed %d: %v", seed, err)
		}
	}
	for seed := range uint64(seeds) {
		w := New(seed)
		if err := run(w, false); err != nil {
			testutil.ErrorIs(t, err, want)
			testutil.Contains(t, w.log.Report(), advice)
			if errors.Is(err, loop.ErrDeadlock) { // its error is a report of its own
				testutil.Contains(t, err.Error(), advice)
			}
			return
		}
	}
	t.Errorf("the bug passed %d seeds", seeds)
}

func serveEcho(t *loop.Task, n *loopnet.Network) error {
	return testutil.Must(n.Listen("tcp", ":7")).Serve(t, func(_ *loop.Task, c *loopnet.Conn) error {
		_, _ = io.Copy(c, c) // a client that vanishes is no failure
		return nil
	})
}

// A pinger talks to serveEcho on the host "server".
type pinger struct {
	network *loopnet.Network
	conn    *loopnet.Conn
	redials bool
}

func (p *pinger) ping(t *loop.Task) (err error) {
	if p.conn == nil {
		p.conn, err = p.network.Dial(t, "tcp", "server:7")
		if err != nil {
			return err
		}
	}
	_, err = p.conn.Write([]byte{1})
	if err == nil {
		_, err = p.conn.Read(make([]byte, 1))
	}
	if err != nil && p.redials {
		p.conn.Abort()
		p.conn = nil
		return p.ping(t)
	}
	return err
}

func TestADefaultStormBreaksALoneServersLinkToTheClient(t *testing.T) {
	checkPlantedBug(t, syscall.ECONNRESET, "dial again, and make a repeated request harmless", func(w *World, repaired bool) error {
		w.Host("server", serveEcho)
		return w.Run(func(t *loop.Task, n *loopnet.Network) error {
			p := pinger{network: n, redials: repaired}
			if err := errors.Join(p.ping(t), w.Storm(t, time.Minute, UsualFaults&^(Kills|Crashes))); err != nil {
				return err
			}
			return p.ping(t)
		})
	})
}

func TestNoStreamOutlivesAnHoursPartition(t *testing.T) {
	checkPlantedBug(t, syscall.ETIMEDOUT, "No connection outlives a long partition: dial again", func(w *World, repaired bool) error {
		w.Host("server", serveEcho)
		return w.Run(func(t *loop.Task, n *loopnet.Network) error {
			p := pinger{network: n, redials: repaired}
			err := p.ping(t)
			w.Partition("client", "server")
			err = errors.Join(err, t.Sleep(time.Hour))
			w.Heal("client", "server")
			return errors.Join(err, p.ping(t))
		})
	})
}

func TestEndsThatBothWriteBeforeTheyReadDeadlock(t *testing.T) {
	exchange := func(t *loop.Task, c *loopnet.Conn, size int, concurrently bool) error {
		write := func(*loop.Task) error { return testutil.Second(c.Write(make([]byte, size))) }
		if concurrently {
			t.Loop().Go(write)
		} else if err := write(t); err != nil {
			return err
		}
		return testutil.Second(io.ReadFull(c, make([]byte, size)))
	}
	run := func(w *World, network, address string, size int, concurrently bool) error {
		return w.Run(func(t *loop.Task, n *loopnet.Network) error {
			testutil.Must(n.Listen(network, address)).OnAccept(func(c *loopnet.Conn) {
				t.Loop().Go(func(t *loop.Task) error { return exchange(t, c, size, concurrently) })
			})
			return exchange(t, testutil.Must(n.Dial(t, network, address)), size, concurrently)
		})
	}
	for _, c := range []struct {
		network, address string
		fits             int
	}{{"unix", "socket", 208 << 10}, {"tcp", "localhost:7", 144 << 10}} {
		checkPlantedBug(t, loop.ErrDeadlock, "read in another task while writing", func(w *World, repaired bool) error {
			return run(w, c.network, c.address, 600<<10, repaired)
		})
		for seed := range uint64(10) {
			testutil.Check(t, run(New(seed), c.network, c.address, c.fits, false))
		}
	}
}

func TestABurstOfDatagramsOverflowsASocket(t *testing.T) {
	const count = 500
	checkPlantedBug(t, errBitten, "Pace a burst", func(w *World, repaired bool) error {
		received := 0
		w.SetLatency(time.Millisecond, time.Millisecond)
		w.Host("server", func(_ *loop.Task, n *loopnet.Network) error {
			testutil.Must(n.ListenPacket("udp", ":7")).OnPacket(func([]byte, net.Addr) { received++ })
			return nil
		})
		return w.Run(func(t *loop.Task, n *loopnet.Network) error {
			c := testutil.Must(n.Dial(t, "udp", "server:7"))
			for i := range count {
				err := c.Send(make([]byte, 1000))
				if repaired && i%50 == 0 {
					err = errors.Join(err, t.Sleep(time.Millisecond))
				}
				if err != nil {
					return err
				}
			}
			if err := t.Sleep(time.Second); err != nil || received == count {
				return err
			}
			return errBitten
		})
	})
}

func TestARebootedHostDoesNotTellASilentPeer(t *testing.T) {
	checkPlantedBug(t, loop.ErrElapsed, "send heartbeats or set an idle timeout", func(w *World, repaired bool) error {
		w.Host("server", serveEcho)
		return w.Run(func(t *loop.Task, n *loopnet.Network) error {
			c := testutil.Must(n.Dial(t, "tcp", "server:7"))
			t.Loop().CallLater(time.Second, func() { w.Restart("server") })
			if repaired {
				t.Loop().CallLater(2*time.Second, func() { _ = c.Send([]byte("heartbeat")) })
			}
			return t.Timeout(5*time.Second, func() error {
				if _, err := c.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
					return err
				}
				return nil
			})
		})
	})
}

func TestAKeepAliveProbeFindsThatThePeersSocketIsGone(t *testing.T) {
	for name, forget := range map[string]func(*World, *loopnet.Conn){
		"reboot":     func(w *World, _ *loopnet.Conn) { w.Restart("server") },
		"lost reset": func(_ *World, server *loopnet.Conn) { server.Abort() },
	} {
		t.Run(name, func(t *testing.T) {
			var trace strings.Builder
			var server *loopnet.Conn
			w := New(1)
			w.SetTrace(&trace)
			w.SetLatency(0, 0)
			w.Host("server", func(_ *loop.Task, n *loopnet.Network) error {
				testutil.Must(n.Listen("tcp", ":7")).OnAccept(func(c *loopnet.Conn) { server = c })
				return nil
			})
			testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
				c := testutil.Must(n.Dial(task, "tcp", "server:7"))
				testutil.Check(t, task.Sleep(20*time.Second))
				w.Partition("client", "server")
				forget(w, server)
				testutil.Check(t, task.Sleep(time.Second))
				w.Heal("client", "server")
				testutil.ErrorIs(t, testutil.Second(c.Read(make([]byte, 1))), syscall.ECONNRESET)
				testutil.Equal(t, w.agenda.Now(), 30*time.Second)
				return nil
			}))
			testutil.Equal(t, strings.Count(trace.String(), "keep-alive probe"), 2) // sent and received
		})
	}
}
