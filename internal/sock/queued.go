package sock

import (
	"net"

	"golang.org/x/sys/unix"
)

// Queued says how much a stream's kernel buffers hold. A count that cannot be had is zero.
// The counts may include the kernel's overhead, so only their changes are exact.
type Queued struct {
	Unread int // has arrived; of a datagram socket, perhaps only the first message
	Unsent int // was written, and waits for the peer to make room
}

func (s *socket) Queued() Queued {
	_, tcp := s.local.(*net.TCPAddr)
	return Queued{Unread: orZero(unreadBytes(s.fd())), Unsent: orZero(unsentBytes(s.fd(), tcp))}
}

// Queued counts the pipe's contents as unsent for its write end, and as unread for the other.
func (p *pipe) Queued() Queued {
	n := orZero(unreadBytes(p.fd()))
	if orZero(unix.FcntlInt(uintptr(p.fd()), unix.F_GETFL, 0))&unix.O_ACCMODE == unix.O_WRONLY {
		return Queued{Unsent: n}
	}
	return Queued{Unread: n}
}

func orZero(n int, err error) int {
	if err != nil {
		return 0
	}
	return n
}
