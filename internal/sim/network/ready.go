package network

import (
	"net"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sock"
)

// A readyQueue holds one loop's sockets that may have events.
type readyQueue struct {
	entries container.Queue[readyEntry]
	wake    func()
}

// A readyEntry is stale once its socket has been detached.
type readyEntry struct {
	socket   *socket
	detaches uint32
}

func (e readyEntry) stale() bool { return e.detaches != e.socket.detaches }

// HasEntries reports whether Dispatch has any socket to look at.
func (q *readyQueue) HasEntries() bool { return q.entries.Len() > 0 }

// Ready reports whether any socket has an event for Dispatch.
func (q *readyQueue) Ready() bool {
	for ; q.entries.Len() > 0; q.entries.Pop() {
		switch e := *q.entries.At(0); {
		case e.stale():
		case e.socket.events() != 0:
			return true
		default:
			e.socket.queued = false
		}
	}
	return false
}

// Dispatch is the I/O phase of a turn. A socket stays queued until it is found not to be ready.
func (q *readyQueue) Dispatch() {
	for range q.entries.Len() {
		e := q.entries.Pop()
		if e.stale() {
			continue
		}
		s := e.socket
		events := s.events()
		s.queued = events != 0
		if s.queued {
			q.entries.Push(e)
			s.dispatch(events)
		}
	}
}

// Attach implements sock.Stack.
func (q *readyQueue) Attach(s sock.Stream) { q.take(s) }

// take has the events of s, which must not be queued, go to q.
func (q *readyQueue) take(s sock.Socket) {
	if s != nil {
		s.(interface{ setQueue(*readyQueue) }).setQueue(q)
	}
}

func (s *socket) setQueue(q *readyQueue) { s.queue = q }

// Detach implements sock.Stream.
func (s *socket) Detach() {
	s.want, s.queued = 0, false
	s.detaches++
}

// A View is a Stack as a further loop of its process sees it. The ports are the same, but
// the events of the sockets that it opens or attaches go to its own Dispatch.
type View struct {
	*Stack
	readyQueue
}

// NewView returns a View that calls wake when one of its sockets becomes ready.
func (st *Stack) NewView(wake func()) *View { return &View{st, readyQueue{wake: wake}} }

// Listen implements sock.Stack.
func (v *View) Listen(network, address string, opts sock.Options) (sock.Listener, error) {
	ln, err := v.Stack.Listen(network, address, opts)
	v.take(ln)
	return ln, err
}

// ListenPacket implements sock.Stack.
func (v *View) ListenPacket(network, address string, opts sock.Options) (sock.Packet, error) {
	p, err := v.Stack.ListenPacket(network, address, opts)
	v.take(p)
	return p, err
}

// Dial implements sock.Stack.
func (v *View) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	s, err := v.Stack.Dial(network, remote, opts)
	v.take(s)
	return s, err
}
