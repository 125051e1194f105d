package loopsim_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestNamesAndAddresses(t *testing.T) {
	var got testutil.Events
	run(t, steadyWorld(serve(func(_ *loop.Task, c *loopnet.Conn) error {
		got.Add("accepted %v from %v", c.LocalAddr(), c.RemoteAddr())
		return nil
	})), func(task *loop.Task, n *loopnet.Network) error {
		for _, name := range []string{"client", "SERVER.", "localhost"} {
			got.Add("%v", testutil.Must(n.LookupHost(task, name)))
		}
		_, err := n.LookupHost(task, "nobody")
		if e, ok := errors.AsType[*net.DNSError](err); !ok || !e.IsNotFound {
			t.Errorf("got %v, want a DNSError that is not found", err)
		}
		c := dial(task, n)
		got.Add("dialled %v from %v", c.RemoteAddr(), c.LocalAddr())
		return testutil.Second(io.ReadAll(c))
	})
	got.Want(t, "[10.0.0.1]", "[10.0.0.2]", "[127.0.0.1 ::1]",
		"dialled 10.0.0.2:7 from 10.0.0.1:32768", "accepted 10.0.0.2:7 from 10.0.0.1:32768")
}

func TestListen(t *testing.T) {
	run(t, steadyWorld(echoServer), func(_ *loop.Task, n *loopnet.Network) error {
		for _, c := range [][3]string{
			{"tcp", ":7", "[::]:7"},
			{"tcp", "127.0.0.1:7", "listen tcp 127.0.0.1:7: bind: address already in use"},
			{"tcp4", ":8", "0.0.0.0:8"},
			{"tcp6", ":8", "[::]:8"},
			{"tcp", "client:9", "10.0.0.1:9"},
			{"tcp", "localhost:9", "127.0.0.1:9"},
			{"tcp6", "localhost:0", "[::1]:32768"},
			{"tcp", "server:10", "listen tcp 10.0.0.2:10: bind: " + syscall.EADDRNOTAVAIL.Error()},
			{"tcp", "nobody:10", "listen tcp: lookup nobody: no such host"},
			{"tcp6", "client:10", "listen tcp6: address client: no suitable address found"},
			{"tcp", "10", "listen tcp: address 10: missing port in address"},
			{"tcp", ":70000", "listen tcp: address 70000: invalid port"},
			{"udp", ":10", "listen udp: unknown network udp"},
			{"unix", "/run/a", "/run/a"},
			{"unix", "/run/a", "listen unix /run/a: bind: address already in use"},
		} {
			if ln, err := n.Listen(c[0], c[1]); err != nil {
				testutil.Equal(t, err.Error(), c[2])
			} else {
				testutil.Equal(t, ln.Addr().String(), c[2])
			}
		}
		return nil
	})
}

func TestWhatAHostCannotReach(t *testing.T) {
	run(t, steadyWorld(func(_ *loop.Task, n *loopnet.Network) error {
		return errors.Join(testutil.Second(n.Listen("tcp", "localhost:7")), testutil.Second(n.Listen("unix", "/run/a")))
	}), func(task *loop.Task, n *loopnet.Network) error {
		for target, want := range map[[2]string]error{
			{"tcp", "server:7"}:     syscall.ECONNREFUSED,
			{"tcp", "localhost:7"}:  syscall.ECONNREFUSED,
			{"tcp", "10.0.0.3:7"}:   syscall.ENETUNREACH,
			{"unix", "/run/a"}:      syscall.ENOENT,
			{"unixgram", "/run/a"}:  errors.ErrUnsupported,
			{"udp", "192.0.2.1:53"}: syscall.ENETUNREACH,
		} {
			testutil.ErrorIs(t, testutil.Second(n.Dial(task, target[0], target[1])), want)
		}
		testutil.ErrorIs(t, testutil.Second(n.FileConn(os.Stdin)), errors.ErrUnsupported)
		testutil.ErrorIs(t, testutil.Second(n.FileListener(os.Stdin)), errors.ErrUnsupported)
		return nil
	})
}

func TestUnixStreamsWorkWithinAHost(t *testing.T) {
	run(t, loopsim.New(1), func(task *loop.Task, n *loopnet.Network) error {
		testutil.Check(t, testutil.Must(n.Listen("unix", "/run/a")).Close())
		testutil.Must(n.Listen("unix", "/run/a")).OnAccept(echoByCallback)
		return echo(testutil.Must(n.Dial(task, "unix", "/run/a")), "hello")
	})
}

func echoByCallback(c *loopnet.Conn) {
	c.OnData(func(data []byte) int {
		_ = c.Send(data) // a failure closes it
		return len(data)
	})
}

func TestReusePortSpreadsConnections(t *testing.T) {
	var accepted [2]int
	run(t, steadyWorld(func(_ *loop.Task, n *loopnet.Network) error {
		for i := range accepted {
			testutil.Must(n.Listen("tcp", ":7", loopnet.WithReusePort())).OnAccept(func(*loopnet.Conn) { accepted[i]++ })
		}
		return nil
	}), func(task *loop.Task, n *loopnet.Network) error {
		for range 10 {
			dial(task, n)
		}
		return task.Sleep(time.Second)
	})
	testutil.Equal(t, accepted, [2]int{5, 5})
}

func TestTheSeedCutsAStreamIntoReads(t *testing.T) {
	cuts := map[string]bool{}
	for seed := range uint64(100) {
		w, reads := loopsim.New(seed), ""
		w.Host("server", serve(func(_ *loop.Task, c *loopnet.Conn) error { return c.Send([]byte("abcdef")) }))
		run(t, w, func(task *loop.Task, n *loopnet.Network) error {
			c, buf := dial(task, n), make([]byte, 100)
			for size, err := c.Read(buf); err == nil; size, err = c.Read(buf) {
				reads += string(buf[:size]) + "|"
			}
			return nil
		})
		testutil.Equal(t, strings.ReplaceAll(reads, "|", ""), "abcdef")
		cuts[reads] = true
	}
	if len(cuts) < 5 {
		t.Errorf("the only cuts were %v", cuts)
	}
}

func TestAStreamHoldsOnlyItsBuffersForASlowReader(t *testing.T) {
	const total = 3 << 20
	run(t, steadyWorld(serve(func(task *loop.Task, c *loopnet.Conn) error {
		sleep(task, time.Minute)
		return testutil.Second(fmt.Fprint(c, testutil.Must(io.Copy(io.Discard, c))))
	})), func(task *loop.Task, n *loopnet.Network) error {
		c, data := dial(task, n), make([]byte, total)
		testutil.Check(t, c.SetWriteDeadline(task.Loop().Now().Add(time.Second)))
		written, err := c.Write(data)
		testutil.ErrorIs(t, err, os.ErrDeadlineExceeded)
		testutil.Equal(t, written, 144<<10) // this seed draws the smallest

		testutil.Check(t, errors.Join(c.SetWriteDeadline(time.Time{}), testutil.Second(c.Write(data[written:])), c.CloseWrite()))
		testutil.Equal(t, string(testutil.Must(io.ReadAll(c))), fmt.Sprint(total))
		return nil
	})
}

func TestAResetFollowsTheBytesBeforeIt(t *testing.T) {
	run(t, steadyWorld(serve(func(_ *loop.Task, c *loopnet.Conn) error {
		defer c.Abort()
		return testutil.Second(fmt.Fprint(c, "last words"))
	})), func(task *loop.Task, n *loopnet.Network) error {
		c := dial(task, n)
		got, err := io.ReadAll(c)
		testutil.Equal(t, string(got), "last words")
		testutil.ErrorIs(t, err, syscall.ECONNRESET)
		testutil.ErrorIs(t, testutil.Second(fmt.Fprint(c, "x")), syscall.EPIPE)
		return nil
	})
}

func TestWritingToAClosedPeerBreaksThePipe(t *testing.T) {
	run(t, steadyWorld(serve(func(*loop.Task, *loopnet.Conn) error { return nil })), func(task *loop.Task, n *loopnet.Network) error {
		c := dial(task, n)
		sleep(task, time.Second)
		testutil.Must(fmt.Fprint(c, "x"))
		sleep(task, time.Second)
		testutil.ErrorIs(t, testutil.Second(fmt.Fprint(c, "x")), syscall.EPIPE)
		testutil.Equal(t, readByte(c), io.EOF)
		return nil
	})
}

func TestAFullBacklogDelaysConnects(t *testing.T) {
	var ln *loopnet.Listener
	run(t, steadyWorld(func(_ *loop.Task, n *loopnet.Network) (err error) {
		ln, err = n.Listen("tcp", ":7")
		return err
	}), func(task *loop.Task, n *loopnet.Network) error {
		first := dial(task, n)
		for range 4095 {
			dial(task, n)
		}
		extra := n.DialAsync("tcp", "server:7")
		sleep(task, time.Second)
		testutil.Equal(t, extra.Ready(), false)

		ln.Close()
		testutil.ErrorIs(t, readByte(first), syscall.ECONNRESET)
		testutil.ErrorIs(t, testutil.Second(extra.Await(task)), syscall.ECONNREFUSED)
		return nil
	})
}

func TestDialledDatagrams(t *testing.T) {
	run(t, steadyWorld(func(_ *loop.Task, n *loopnet.Network) error {
		pc, stranger := testutil.Must(n.ListenPacket("udp", ":7")), testutil.Must(n.ListenPacket("udp", ":0"))
		pc.OnPacket(func(data []byte, from net.Addr) {
			testutil.Check(t, errors.Join(stranger.SendTo([]byte("not heard"), from), pc.SendTo(data, from)))
		})
		return nil
	}), func(task *loop.Task, n *loopnet.Network) error {
		c := testutil.Must(n.Dial(task, "udp", "server:7"))
		testutil.Check(t, echo(c, strings.Repeat("x", 65507)))
		testutil.ErrorIs(t, c.Send(make([]byte, 65508)), syscall.EMSGSIZE)
		testutil.ErrorIs(t, echo(testutil.Must(n.Dial(task, "udp", "server:8")), "x"), syscall.ECONNREFUSED)
		return nil
	})
}

func TestASocketDropsDatagramsBeyondItsBuffer(t *testing.T) {
	var got testutil.Events
	w := steadyWorld(collect(&got))
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		w.Stall("server", time.Second)
		send := sender(task, n, "server")
		for range 200 {
			send(strings.Repeat("x", 32<<10-256))
		}
		return task.Sleep(time.Minute)
	})
	testutil.Equal(t, len(got), 4<<20/(32<<10))
}

func TestAHostDropsDatagramsBeyondWhatMayBeOnTheWay(t *testing.T) {
	var trace strings.Builder
	w := steadyWorld(idle)
	w.SetTrace(&trace)
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		c, data := testutil.Must(n.Dial(task, "udp", "server:7")), make([]byte, 32<<10-256)
		for range 64<<20/(32<<10) + 3 {
			testutil.Check(t, c.Send(data))
		}
		return nil
	})
	testutil.Equal(t, strings.Count(trace.String(), "buffer is full"), 3)
}

func TestPortsRunOutAndAreUsedAgain(t *testing.T) {
	run(t, steadyWorld(idle), func(task *loop.Task, n *loopnet.Network) error {
		first := testutil.Must(n.ListenPacket("udp", ":0"))
		for range 60999 - 32768 {
			testutil.Must(n.ListenPacket("udp", ":0"))
		}
		testutil.ErrorIs(t, testutil.Second(n.ListenPacket("udp", ":0")), syscall.EADDRINUSE)
		testutil.ErrorIs(t, testutil.Second(n.Dial(task, "udp", "server:7")), syscall.EADDRNOTAVAIL)
		first.Close()
		testutil.Equal(t, testutil.Must(n.Dial(task, "udp", "server:7")).LocalAddr().String(), "10.0.0.1:32768")
		return nil
	})
}

func TestDatagramsThatCannotLeave(t *testing.T) {
	run(t, steadyWorld(idle), func(task *loop.Task, n *loopnet.Network) error {
		server := udpAddr(task, n, "server")
		for _, c := range []struct {
			network, from string
			to            net.Addr
			want          error
		}{
			{"udp", "localhost:0", server, syscall.EINVAL},
			{"udp6", ":0", server, syscall.ENETUNREACH},
			{"udp4", ":0", &net.UDPAddr{IP: net.IPv6loopback, Port: 7}, syscall.EAFNOSUPPORT},
			{"udp", ":0", &net.UDPAddr{IP: net.IPv4(10, 0, 0, 3), Port: 7}, syscall.ENETUNREACH},
			{"udp", ":0", &net.UDPAddr{IP: net.IPv4(10, 0, 0, 2)}, syscall.EINVAL},
			{"udp", ":0", &net.TCPAddr{IP: net.IPv4(10, 0, 0, 2), Port: 7}, syscall.EINVAL},
		} {
			testutil.ErrorIs(t, testutil.Must(n.ListenPacket(c.network, c.from)).SendTo(nil, c.to), c.want)
		}
		return nil
	})
}
