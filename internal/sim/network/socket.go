package network

import (
	"net"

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
	queued    bool // in the stack's ready queue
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
		s.stack.ready.Push(s)
		s.stack.wake()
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

// Ready reports whether any socket has an event for Dispatch.
func (st *Stack) Ready() bool {
	for st.ready.Len() > 0 && (*st.ready.At(0)).events() == 0 {
		st.ready.Pop().queued = false
	}
	return st.ready.Len() > 0
}

// Dispatch is the I/O phase of a turn. A socket stays queued until it is found not to be ready.
func (st *Stack) Dispatch() {
	for range st.ready.Len() {
		s := st.ready.Pop()
		events := s.events()
		if s.queued = events != 0; s.queued {
			st.ready.Push(s)
			s.dispatch(events)
		}
	}
}
