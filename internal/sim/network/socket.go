package network

import (
	"cmp"
	"net"

	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/poller"
)

// A socket is what all kinds have in common: an address, and level-triggered readiness.
type socket struct {
	stack     *Stack
	local     net.Addr
	binding   *binding // nil if it holds no port
	readiness func() poller.Interest
	notify    func(poller.Interest)
	want      poller.Interest
	queue     *readyQueue // nil for the stack's own
	detaches  uint32
	queued    bool // in that queue
	closed    bool
	opaque    bool // see sock.Options
	// unreadBytes is set on an opaque stream.
	unreadBytes func() int
}

func (s *socket) Notify(fn func(poller.Interest)) error {
	s.notify = fn
	return nil
}

func (s *socket) Want(want poller.Interest) error {
	s.want = want
	s.changed()
	return nil
}

func (s *socket) LocalAddr() net.Addr { return s.local }

func (s *socket) net() *Net { return s.stack.node.net }

// events returns the directions that are both ready and wanted.
func (s *socket) events() poller.Interest {
	if s.want == 0 || s.closed || s.stack.down {
		return 0
	}
	return s.readiness() & s.want
}

// changed queues s for Dispatch if it is ready. Call it after anything that may have made it so.
func (s *socket) changed() {
	if !s.queued && s.events() != 0 {
		s.queued = true
		q := cmp.Or(s.queue, &s.stack.readyQueue)
		q.entries.Push(readyEntry{s, s.detaches})
		q.wake()
	}
}

// unbind marks s closed, which stops its events, and frees its port.
func (s *socket) unbind() {
	s.closed = true
	if s.binding != nil {
		s.stack.unbind(s.binding)
		s.binding = nil
	}
}

func readableIf(ready bool) poller.Interest {
	if ready {
		return poller.Read
	}
	return 0
}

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
