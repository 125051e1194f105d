package loopstd_test

import (
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopstd"
)

func TestDatagramsKeepTheirBounds(t *testing.T) {
	withNet(t, everywhere, func(t *testing.T, n *loopstd.Net) {
		server := testutil.Must(n.ListenPacket("udp", anyPort))
		client := testutil.Must(n.DialContext(t.Context(), "udp", server.LocalAddr().String()))
		defer client.Close()
		p := make([]byte, 4)
		for _, text := range []string{"one", "", "cut short"} {
			testutil.Must(client.Write([]byte(text)))
			size, from, err := server.ReadFrom(p)
			testutil.Check(t, err)
			testutil.Equal(t, string(p[:size]), text[:min(len(text), 4)])
			testutil.Equal(t, from.String(), client.LocalAddr().String())
			testutil.Must(server.WriteTo([]byte("a"), from))
			testutil.Must(server.WriteTo([]byte("bc"), from))
			testutil.Equal(t, testutil.Must(client.Read(p)), 1)
			testutil.Equal(t, testutil.Must(client.Read(p)), 2)
		}
	})
}

func TestDatagramErrors(t *testing.T) {
	withNet(t, everywhere, func(t *testing.T, n *loopstd.Net) {
		server := testutil.Must(n.ListenPacket("udp", anyPort))
		client := testutil.Must(n.DialContext(t.Context(), "udp", server.LocalAddr().String()))
		defer client.Close()
		p, huge := make([]byte, 1), make([]byte, 1<<16)
		wantOpError(t, testutil.Second(client.Write(huge)), "write", syscall.EMSGSIZE)
		wantOpError(t, testutil.Second(server.WriteTo(huge, client.LocalAddr())), "write", syscall.EMSGSIZE)
		wantOpError(t, testutil.Second(server.WriteTo(p, &net.TCPAddr{})), "write", syscall.EINVAL)
		wantOpError(t, testutil.Second(client.(net.PacketConn).WriteTo(p, server.LocalAddr())), "write", net.ErrWriteToConnected)

		testutil.Check(t, server.SetDeadline(time.Now().Add(time.Millisecond)))
		_, _, err := server.ReadFrom(p)
		wantOpError(t, err, "read", os.ErrDeadlineExceeded)
		server.Close()
		wantOpError(t, testutil.Second(server.WriteTo(p, client.LocalAddr())), "write", net.ErrClosed)
		testutil.Must(client.Write(p))
		wantOpError(t, testutil.Second(client.Read(p)), "read", syscall.ECONNREFUSED)
	})
}

func TestAMutexMayBeHeldAcrossWriteTo(t *testing.T) {
	withNet(t, everywhere, func(t *testing.T, n *loopstd.Net) {
		const writers = 4
		conn := testutil.Must(n.ListenPacket("udp", anyPort))
		var mu sync.Mutex
		for range writers {
			go func() {
				mu.Lock()
				defer mu.Unlock()
				testutil.Must(conn.WriteTo([]byte("x"), conn.LocalAddr()))
			}()
		}
		for range writers {
			_, _, err := conn.ReadFrom(make([]byte, 1))
			testutil.Check(t, err)
		}
		mu.Lock() // the last writer has returned
		defer mu.Unlock()
	})
}

func TestAMissingRouteIsReportedByTheNextWriteToThatAddress(t *testing.T) {
	withNet(t, inWorld, func(t *testing.T, n *loopstd.Net) {
		conn, nowhere := testutil.Must(n.ListenPacket("udp", ":1")), &net.UDPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1}
		testutil.Must(conn.WriteTo(nil, nowhere))
		time.Sleep(time.Second)
		testutil.Must(conn.WriteTo(nil, conn.LocalAddr()))
		wantOpError(t, testutil.Second(conn.WriteTo(nil, nowhere)), "write", syscall.ENETUNREACH)
	})
}

func TestUnixgram(t *testing.T) {
	withNet(t, inBubble, func(t *testing.T, n *loopstd.Net) {
		const count = 1000 // more than the kernel queues
		dir := t.TempDir()
		sender := testutil.Must(n.ListenPacket("unixgram", filepath.Join(dir, "a")))
		receiver := testutil.Must(n.ListenPacket("unixgram", filepath.Join(dir, "b")))
		nobody := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(dir, "c")}
		wantOpError(t, testutil.Second(sender.WriteTo(nil, nobody)), "write", syscall.ENOENT)
		dialled := testutil.Must(n.DialContext(t.Context(), "unixgram", receiver.LocalAddr().String()))
		defer dialled.Close()
		testutil.Must(sender.WriteTo([]byte{0}, receiver.LocalAddr()))
		for i := 1; i < count; i++ {
			testutil.Must(dialled.Write([]byte{byte(i)}))
		}
		for i := range count {
			p := make([]byte, 1)
			_, _, err := receiver.ReadFrom(p)
			testutil.Check(t, err)
			testutil.Equal(t, p[0], byte(i))
		}
	})
}
