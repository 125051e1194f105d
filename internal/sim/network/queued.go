package network

import (
	"net"

	"github.com/tickloop/tickloop/internal/sock"
)

// peerBuffer is the part of the window that stands for a TCP peer's receive
// buffer. A real sender cannot see the peer read what is in there.
const peerBuffer = 64 << 10

func (s *stream) Queued() sock.Queued {
	q := sock.Queued{Unsent: s.unread}
	if _, tcp := s.local.(*net.TCPAddr); tcp {
		q.Unsent = max(0, q.Unsent-peerBuffer)
	}
	for i := range s.input.Len() {
		m := *s.input.At(i)
		q.Unread += len(m.data) - m.taken
	}
	return q
}

// Queued counts only the first datagram, as Linux does.
func (s *connectedPacket) Queued() (q sock.Queued) {
	if s.input.Len() > 0 {
		q.Unread = len((*s.input.At(0)).data)
	}
	return q
}
