package loopstd_test

import (
	"net"
	"os"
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
