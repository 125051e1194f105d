//go:build linux && !race && !386 && !s390x

package network

import (
	"net"
	"net/netip"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestTransfersDoNotWaitOnABlockingSocket(t *testing.T) {
	fd, _ := testutil.SocketPair(t)
	testutil.Check(t, unix.SetNonblock(fd, false))
	p := make([]byte, 1<<20)
	testutil.ErrorIs(t, testutil.Second(receive(fd, p)), unix.EAGAIN)
	var err error
	for err == nil {
		_, err = send(fd, p)
	}
	testutil.ErrorIs(t, err, unix.EAGAIN)
}

// With no descriptor to spare, an accept fails with EMFILE before it looks at the queue. That shows whether one was made.
func TestNoAcceptFollowsTheLastClient(t *testing.T) {
	ln := testutil.Must(new(stack).Listen("tcp", "127.0.0.1:0", sock.Options{}))
	defer func() { testutil.Check(t, ln.Close()) }()
	for range 3 {
		defer testutil.Must(net.Dial("tcp", ln.LocalAddr().String())).Close()
	}
	for range 3 {
		s, err := ln.Accept()
		for err == unix.EAGAIN { // the end of the handshake may be on its way still
			s, err = ln.Accept()
		}
		testutil.Check(t, err)
		testutil.Check(t, s.Close())
	}
	var limit syscall.Rlimit
	testutil.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	testutil.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1, Max: limit.Max}))
	_, first := ln.Accept()
	_, second := ln.Accept()
	testutil.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	testutil.ErrorIs(t, first, unix.EAGAIN)
	testutil.ErrorIs(t, second, unix.EMFILE)
}

func TestRawAddressesRoundTrip(t *testing.T) {
	for _, text := range []string{"127.0.0.1:258", "[2001:db8::1]:65535", "[fe80::1%7]:53"} {
		for _, ipv6 := range []bool{false, true} {
			var raw rawIPSockaddr
			testutil.Must(raw.set(netip.MustParseAddrPort(text), ipv6))
			testutil.Equal(t, UDPAddr(raw.addrPort()).String(), text)
		}
	}
}
