package loopnet_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

// onBSD reports whether r's sockets are those of macOS or a BSD. Simulated ones behave as Linux's do.
func (r *rig) onBSD() bool { return !r.simulated && testutil.Kernel != "linux" }

// writeAfterReset returns the error of the first write to a socket that has been reset.
func (r *rig) writeAfterReset() syscall.Errno {
	if r.simulated {
		return syscall.ECONNRESET
	}
	return testutil.WriteAfterReset()
}

// withLinuxBuffers gives a socket about the room that it has on Linux. On the BSDs a Unix stream holds 8 KiB.
var withLinuxBuffers = loopnet.WithControl(func(_, _ string, c syscall.RawConn) (err error) {
	const size = 160 << 10
	if testutil.Kernel == "linux" {
		return nil
	}
	controlErr := c.Control(func(fd uintptr) {
		err = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, size),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, size))
	})
	return errors.Join(controlErr, err)
})

func TestReusePortSpreadsConnections(t *testing.T) {
	if testutil.Kernel != "linux" && testutil.Kernel != "freebsd" {
		t.Skip("this system may give them all to one listener")
	}
	onRealTime(t, tcp, func(r *rig) {
		first := r.listen(loopnet.WithReusePort())
		second := testutil.Must(r.net.Listen("tcp", first.Addr().String(), loopnet.WithReusePort()))
		first.OnAccept(func(c *loopnet.Conn) { r.send(c, "1") })
		second.OnAccept(func(c *loopnet.Conn) { r.send(c, "2") })
		answered := map[byte]bool{}
		for range 50 {
			var name [1]byte
			testutil.Must(r.dial(first).Read(name[:]))
			answered[name[0]] = true
		}
		testutil.Equal(t, len(answered), 2)
	})
}
