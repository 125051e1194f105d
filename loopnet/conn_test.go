package loopnet_test

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

func TestSyscallConn(t *testing.T) {
	onKernel(t, tlsTCP, func(r *rig) {
		dialled, accepted := r.pair()
		datagrams := testutil.Must(r.net.Dial(r.task, "udp", accepted.LocalAddr().String()))
		for _, c := range []*loopnet.Conn{dialled, accepted, datagrams} {
			raw, port := testutil.Must(c.SyscallConn()), 0
			r.check(raw.Control(func(fd uintptr) {
				port = testutil.Must(syscall.Getsockname(int(fd))).(*syscall.SockaddrInet4).Port
			}))
			testutil.Equal(t, c.LocalAddr().String(), (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}).String())
			testutil.ErrorIs(t, raw.Read(nil), errors.ErrUnsupported)
			testutil.ErrorIs(t, raw.Write(nil), errors.ErrUnsupported)
			r.check(c.Close())
			testutil.ErrorIs(t, raw.Control(nil), net.ErrClosed)
		}
	})
	inWorld(t, tcp, func(r *rig) {
		c, _ := r.pair()
		testutil.ErrorIs(t, testutil.Second(c.SyscallConn()), errors.ErrUnsupported)
	})
}

func TestSyscallConnOnUnixDatagramsAndPipes(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		path := r.socketPath()
		testutil.Must(r.net.ListenPacket("unixgram", path))
		datagrams := testutil.Must(r.net.Dial(r.task, "unixgram", path))
		pipe, _ := r.pipe()
		for c, kind := range map[*loopnet.Conn]int{datagrams: syscall.S_IFSOCK, pipe: syscall.S_IFIFO} {
			var stat syscall.Stat_t
			r.check(testutil.Must(c.SyscallConn()).Control(func(fd uintptr) { r.check(syscall.Fstat(int(fd), &stat)) }))
			testutil.Equal(t, int(stat.Mode)&syscall.S_IFMT, kind)
		}
	})
}
