package network

import (
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/poller"
)

// The traffic of goroutine code differs from run to run, and so do the replies to
// it. Its bytes and sizes are not recorded, and no draw or step depends on them: a
// write is one segment, and a read is never cut short. Only a full window shows.

// makeOpaque is called for both ends of a connection if either asked for it.
func (s *stream) makeOpaque() {
	s.opaque, s.payload = true, trace.Opaque
	s.unreadBytes = func() int { return s.peer.unread }
}

// messageKind returns the kind of a datagram that s sends along r.
func (s *packet) messageKind(r *route) trace.Message {
	if s.opaque {
		return trace.Opaque
	}
	if to := r.to.stack; to != nil && to.opaquePackets {
		if b := to.bound(udp, r); b != nil && b.packet.opaque {
			return trace.Opaque
		}
	}
	return trace.Datagram
}

// dispatch reports events to the socket's owner. On an opaque stream it goes on for
// as long as the owner reads, so that a large message takes no more turns than a small one.
func (s *socket) dispatch(events poller.Interest) {
	if s.unreadBytes == nil {
		s.notify(events)
		return
	}
	for events != 0 {
		before := s.unreadBytes()
		s.notify(events)
		if left := s.unreadBytes(); left == 0 || left == before {
			return
		}
		events = s.events() & poller.Read
	}
}
