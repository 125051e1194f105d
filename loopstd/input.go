package loopstd

import (
	"net"

	"github.com/tickloop/tickloop/internal/container"
)

const (
	// maxUnread is how many bytes a wrapper holds for its readers before it stops reading its socket.
	// It is above a simulated stream's window, so that one full window pauses nothing and costs a world no step.
	maxUnread = 5 << 18
	// messageOverhead is added to the size of a message in the limits, so that they bound empty ones too.
	messageOverhead = 64
)

// A message is a datagram, a part of a stream, or the error that a datagram drew.
type message struct {
	data []byte
	peer net.Addr // its source or its destination
	err  error
}

// An input holds what a socket has received and no goroutine has read.
type input struct {
	// Only the loop touches these.
	arrived []message
	paused  bool

	published container.Queue[message]
	unread    int
	wantsRoom bool // the loop must hear when unread falls below the limit
}

// publish shows readers what has arrived, and stops or resumes the socket's reading to keep within the limit.
func (in *input) publish(setPaused func(bool)) {
	for _, m := range in.arrived {
		in.published.Push(m)
		in.unread += len(m.data) + messageOverhead
	}
	clear(in.arrived)
	in.arrived = in.arrived[:0]
	in.wantsRoom = in.unread > maxUnread
	if in.wantsRoom != in.paused {
		in.paused = in.wantsRoom
		setPaused(in.paused)
	}
}

func (in *input) hasInput() bool { return in.published.Len() > 0 }

func (in *input) roomMade() bool { return in.wantsRoom && in.unread <= maxUnread }

func (in *input) takeMessage() message {
	m := in.published.Pop()
	in.unread -= len(m.data) + messageOverhead
	return m
}

// takeBytes fills p from as many messages as it takes.
func (in *input) takeBytes(p []byte) (n int) {
	for n < len(p) && in.hasInput() {
		first := in.published.At(0)
		copied := copy(p[n:], first.data)
		n, in.unread = n+copied, in.unread-copied
		first.data = first.data[copied:]
		if len(first.data) == 0 {
			in.takeMessage()
		}
	}
	return n
}
