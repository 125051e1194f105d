package network

import (
	"net"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
)

func (s *socket) Queued() sock.Queued {
	_, tcp := s.local.(*net.TCPAddr)
	return sock.Queued{Unread: orZero(unreadBytes(s.fd())), Unsent: orZero(unsentBytes(s.fd(), tcp))}
}

// Queued counts the pipe's contents as unsent for its write end, and as unread for the other.
func (p *pipe) Queued() sock.Queued {
	n := orZero(unreadBytes(p.fd()))
	if orZero(unix.FcntlInt(uintptr(p.fd()), unix.F_GETFL, 0))&unix.O_ACCMODE == unix.O_WRONLY {
		return sock.Queued{Unsent: n}
	}
	return sock.Queued{Unread: n}
}

func orZero(n int, err error) int {
	if err != nil {
		return 0
	}
	return n
}
