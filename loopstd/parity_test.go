package loopstd_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopstd"
)

// A probe uses a Net, and notes what it sees.
type probe struct {
	*loopstd.Net
	t     *testing.T
	dir   string
	notes []string
}

// note records values, and of errors only what does not depend on addresses.
func (p *probe) note(what string, values ...any) {
	for _, value := range values {
		if err, ok := value.(error); ok {
			value = describe(err)
		}
		what += fmt.Sprint(" ", value)
	}
	p.notes = append(p.notes, what)
}

func describe(err error) string {
	op, ok := errors.AsType[*net.OpError](err)
	if !ok {
		return err.Error()
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return op.Op + ": " + errno.Error()
	}
	return op.Op + ": " + op.Err.Error()
}

func (p *probe) address(network string) string {
	if strings.HasPrefix(network, "unix") {
		return filepath.Join(p.dir, network)
	}
	return anyPort
}

func (p *probe) pair(network string) (dialled, accepted net.Conn) {
	ln := testutil.Must(p.Listen(network, p.address(network)))
	defer ln.Close()
	dialled = testutil.Must(p.DialContext(p.t.Context(), network, ln.Addr().String()))
	return dialled, testutil.Must(ln.Accept())
}

func (p *probe) read(c net.Conn) {
	buf := make([]byte, 16)
	n, err := c.Read(buf)
	p.note("read", string(buf[:n]), err)
}

// socketDir returns a directory whose name is short enough for a socket's address.
func socketDir(t *testing.T) string {
	dir := testutil.Must(os.MkdirTemp("", "s")) //nolint:usetesting // t.TempDir has the test's long name in it
	t.Cleanup(func() { testutil.Check(t, os.RemoveAll(dir)) })
	return dir
}

func onRealSockets(t *testing.T, main func(*testing.T, *loop.Task) error) {
	t.Run("fake", func(t *testing.T) { onFakeClock(t, main) })
	t.Run("bubble", func(t *testing.T) { inBubble(t, main) })
}

// likePackageNet checks that script sees the same of wrappers as of package net's sockets.
func likePackageNet(t *testing.T, where setting, script func(*probe)) {
	if runtime.GOOS != "linux" {
		t.Skip("a wrapper's own errors are those of Linux")
	}
	run := func(t *testing.T, n *loopstd.Net) []string {
		p := &probe{Net: n, t: t, dir: socketDir(t)}
		script(p)
		return p.notes
	}
	var want []string
	withNet(t, onRealClock, func(t *testing.T, n *loopstd.Net) { want = run(t, n) })
	withNet(t, where, func(t *testing.T, n *loopstd.Net) {
		if got := run(t, n); !slices.Equal(got, want) {
			t.Errorf("wrappers gave:\n%s\npackage net gave:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

type halfCloser interface{ CloseWrite() error }

func TestHalfCloseIsLikePackageNets(t *testing.T) {
	for network, where := range map[string]setting{"tcp": everywhere, "unix": everywhere, "unixpacket": onRealSockets} {
		t.Run(network, func(t *testing.T) {
			likePackageNet(t, where, func(p *probe) {
				a, b := p.pair(network)
				defer a.Close()
				p.note("write", testutil.Second(a.Write([]byte("q"))))
				p.note("half-close", a.(halfCloser).CloseWrite())
				p.note("write", testutil.Second(a.Write([]byte("late"))))
				p.read(b)
				p.read(b)
				p.note("reply", testutil.Second(b.Write([]byte("a"))), b.Close())
				p.read(a)
				p.read(a)
				p.note("closed", b.(halfCloser).CloseWrite(), b.Close())
			})
		})
	}
}

func TestClosingWithInputUnreadIsLikePackageNets(t *testing.T) {
	for network, where := range map[string]setting{"tcp": everywhere, "unix": inWorld} {
		t.Run(network, func(t *testing.T) {
			likePackageNet(t, where, func(p *probe) {
				a, b := p.pair(network)
				defer a.Close()
				testutil.Must(a.Write([]byte("request")))
				testutil.Must(b.Read(make([]byte, 1)))
				p.note("refuse", testutil.Second(b.Write([]byte("no"))), b.Close())
				reply, err := io.ReadAll(a)
				p.note("reply", string(reply), err)
			})
		})
	}
}

func TestAUnixSocketsFileIsLikePackageNets(t *testing.T) {
	likePackageNet(t, onRealSockets, func(p *probe) {
		exists := func(network string) bool { return testutil.Second(os.Lstat(p.address(network))) == nil }
		for _, network := range []string{"unix", "unixpacket"} {
			first := testutil.Must(p.Listen(network, p.address(network)))
			p.note(network, exists(network), first.Close(), exists(network))
			second := testutil.Must(p.Listen(network, p.address(network)))
			p.note("again", first.Close() != nil, exists(network), second.Close(), exists(network))
		}
		conn := testutil.Must(p.ListenPacket("unixgram", p.address("unixgram")))
		p.note("unixgram", conn.Close(), exists("unixgram"))
	})
}

func TestAPacketConnIsLikePackageNets(t *testing.T) {
	for network, where := range map[string]setting{"udp": everywhere, "unixgram": onRealSockets} {
		t.Run(network, func(t *testing.T) {
			likePackageNet(t, where, func(p *probe) {
				packets := testutil.Must(p.ListenPacket(network, p.address(network)))
				conn := packets.(net.Conn)
				p.note("no peer", conn.RemoteAddr(), testutil.Second(conn.Write([]byte("x"))))
				p.note("to itself", testutil.Second(packets.WriteTo([]byte("x"), conn.LocalAddr())))
				p.read(conn)
				dialled := testutil.Must(p.DialContext(p.t.Context(), network, conn.LocalAddr().String()))
				defer dialled.Close()
				_, canHalfClose := dialled.(halfCloser)
				p.note("dialled", canHalfClose)
				p.note("deadline", conn.SetReadDeadline(time.Now().Add(time.Millisecond)))
				p.read(conn)
				p.note("closed", conn.Close(), testutil.Second(conn.Write(nil)))
			})
		})
	}
}

func TestAddressFamiliesAreLikePackageNets(t *testing.T) {
	conn, err := net.ListenPacket("udp6", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6:", err)
	}
	conn.Close()
	likePackageNet(t, everywhere, func(p *probe) {
		four, six := testutil.Must(p.ListenPacket("udp4", anyPort)), testutil.Must(p.ListenPacket("udp6", "[::1]:0"))
		for _, from := range [][2]string{{"udp", ":0"}, {"udp4", ":0"}, {"udp6", ":0"}, {"udp", anyPort}, {"udp", "[::1]:0"}} {
			conn := testutil.Must(p.ListenPacket(from[0], from[1]))
			p.note(from[0]+from[1], testutil.Second(conn.WriteTo(nil, four.LocalAddr())), testutil.Second(conn.WriteTo(nil, six.LocalAddr())))
		}
		p.note("dial", testutil.Second(p.DialContext(p.t.Context(), "udp6", four.LocalAddr().String())) != nil)
		p.note("dial", testutil.Second(p.DialContext(p.t.Context(), "udp4", six.LocalAddr().String())) != nil)
	})
}
