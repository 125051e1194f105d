package loopsim_test

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestMain(m *testing.M) { testutil.Main(m) }

const (
	ms = time.Millisecond
	// latency is that of a steadyWorld.
	latency = 10 * ms
	// childVariable tells a test that it runs in a process of its own, and what to do there.
	childVariable = "LOOPSIM_TEST_CHILD"
)

type hostFunc = func(*loop.Task, *loopnet.Network) error

// steadyWorld has a fixed latency, and a host "server" that runs main.
func steadyWorld(main hostFunc) *loopsim.World {
	w := loopsim.New(1)
	w.SetLatency(latency, latency)
	w.Host("server", main)
	return w
}

func run(t *testing.T, w *loopsim.World, script hostFunc) {
	t.Helper()
	testutil.Check(t, w.Run(script))
}

func idle(*loop.Task, *loopnet.Network) error { return nil }

func sleepFor(d time.Duration) hostFunc {
	return func(t *loop.Task, _ *loopnet.Network) error { return t.Sleep(d) }
}

func waitForEver(t *loop.Task, _ *loopnet.Network) error { return t.Park() }

func sleep(t *loop.Task, d time.Duration) {
	if err := t.Sleep(d); err != nil {
		panic(err)
	}
}

func elapsed(t *loop.Task) time.Duration { return t.Loop().Clock().Elapsed() }

// serve listens on port 7.
func serve(handle func(*loop.Task, *loopnet.Conn) error, opts ...loopnet.Option) hostFunc {
	return func(t *loop.Task, n *loopnet.Network) error {
		return testutil.Must(n.Listen("tcp", ":7", opts...)).Serve(t, handle)
	}
}

func dial(t *loop.Task, n *loopnet.Network) *loopnet.Conn {
	return testutil.Must(n.Dial(t, "tcp", "server:7"))
}

// echo sends text, and reads it back. No fault excuses other bytes, so it panics on those.
func echo(c *loopnet.Conn, text string) error {
	if err := c.Send([]byte(text)); err != nil {
		return err
	}
	reply := make([]byte, len(text))
	if _, err := io.ReadFull(c, reply); err != nil || string(reply) == text {
		return err
	}
	panic(fmt.Sprintf("got %.40q, want %.40q", reply, text))
}

func readByte(c *loopnet.Conn) error { return testutil.Second(c.Read(make([]byte, 1))) }

// collect keeps the datagrams that reach port 7.
func collect(got *testutil.Events) hostFunc {
	return func(_ *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.ListenPacket("udp", ":7")).OnPacket(func(data []byte, _ net.Addr) { got.Add("%s", data) })
		return nil
	}
}

// udpAddr returns port 7 of a host.
func udpAddr(t *loop.Task, n *loopnet.Network, host string) net.Addr {
	return net.UDPAddrFromAddrPort(netip.AddrPortFrom(testutil.Must(n.LookupHost(t, host))[0], 7))
}

// sender returns a function that sends a datagram to port 7 of a host.
func sender(t *loop.Task, n *loopnet.Network, host string) func(text any) {
	pc, to := testutil.Must(n.ListenPacket("udp", ":0")), udpAddr(t, n, host)
	return func(text any) {
		if err := pc.SendTo(fmt.Append(nil, text), to); err != nil {
			panic(err)
		}
	}
}

// child runs this test binary again, and returns its output.
func child(t *testing.T, role, pattern string, args ...string) (output string, passed bool) {
	cmd := testutil.Child(t, pattern, childVariable+"="+role)
	cmd.Args = append(cmd.Args, args...)
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

// childRole skips a test that is not in a process of its own.
func childRole(t *testing.T) string {
	role := os.Getenv(childVariable)
	if role == "" {
		t.Skip("another test runs this one")
	}
	return role
}
