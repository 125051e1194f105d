package network

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
)

type packet struct {
	descriptor
	ipv6 bool // an IPv6 socket needs IPv4 destinations in their mapped form
}

func (s *packet) ReadFrom(p []byte) (int, net.Addr, error) {
	if !s.isIP() {
		n, from, err := syscall.Recvfrom(s.fd(), p, 0)
		return max(n, 0), addrOf(from, unix.SOCK_DGRAM), err
	}
	n, from, err := receiveFromIP(s.fd(), p)
	s.noteResult(err)
	if err != nil {
		return 0, nil, err
	}
	return n, udpAddr(from), nil
}

func (s *packet) WriteTo(p []byte, to net.Addr) error {
	if to.Network() != s.local.Network() {
		return unix.EINVAL
	}
	if path, ok := to.(*net.UnixAddr); ok {
		return syscall.Sendto(s.fd(), p, 0, &syscall.SockaddrUnix{Name: path.Name})
	}
	err := sendToIP(s.fd(), p, sock.AddrPort(to), s.ipv6)
	s.noteResult(err)
	return err
}
