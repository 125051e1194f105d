package sock

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

type packet struct {
	descriptor
	ipv6 bool // an IPv6 socket needs IPv4 destinations in their mapped form
}

func (s *packet) ReadFrom(p []byte) (int, net.Addr, error) {
	n, from, err := syscall.Recvfrom(s.fd(), p, 0)
	if s.noteResult(err); err != nil {
		return 0, nil, err
	}
	return n, addrOf(from, unix.SOCK_DGRAM), nil
}

func (s *packet) WriteTo(p []byte, to net.Addr) error {
	if to.Network() != s.local.Network() {
		return unix.EINVAL
	}
	name, err := sockaddrOf(to, s.ipv6)
	if err != nil {
		return err
	}
	err = syscall.Sendto(s.fd(), p, 0, name)
	s.noteResult(err)
	return err
}
