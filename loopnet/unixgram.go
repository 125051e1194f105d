package loopnet

import (
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// A unixgramStream is a connected Unix datagram socket that waits for room on every system.
//
// When the receiver is full, Linux fails a write with EAGAIN and gives an event
// later. The BSDs fail it with ENOBUFS and go on calling the socket writable. This
// type turns that into EAGAIN, and from the second refusal in a row withholds the write
// events for a while. The first costs no time, since a receiver on this loop needs only a turn.
type unixgramStream struct {
	sock.Stream
	loop    *loop.Loop
	notify  func(poller.Interest)
	want    poller.Interest
	refused bool // the last write was
	backoff time.Duration
	timer   *loop.Timer // not nil while write events are withheld
}

// withBackoff wraps stream in a unixgramStream if it is that kind of socket.
func withBackoff(l *loop.Loop, stream sock.Stream) sock.Stream {
	if stream.Kind() != sock.Messages || stream.LocalAddr().Network() != "unixgram" {
		return stream
	}
	return &unixgramStream{Stream: stream, loop: l}
}

func (s *unixgramStream) Notify(fn func(poller.Interest)) error {
	s.notify = fn
	return s.Stream.Notify(fn)
}

func (s *unixgramStream) Want(want poller.Interest) error {
	s.want = want
	if s.timer != nil {
		want &^= poller.Write
	}
	return s.Stream.Want(want)
}

func (s *unixgramStream) Write(p []byte) (int, error) {
	n, err := s.Stream.Write(p)
	again := s.refused
	s.refused = err == syscall.ENOBUFS
	if !s.refused {
		s.backoff = 0
		return n, err
	}
	if again && s.timer == nil {
		s.backoff = nextWriteRetry(s.backoff)
		s.timer = s.loop.CallLater(s.backoff, s.endBackoff)
		if err := s.Want(s.want); err != nil {
			return 0, err
		}
	}
	return 0, syscall.EAGAIN
}

func (s *unixgramStream) endBackoff() {
	s.timer = nil
	if s.Want(s.want) != nil {
		s.notify(poller.Write) // no event will come, so the writer must try again without one
	}
}

func (s *unixgramStream) Close() error {
	if s.timer != nil {
		s.timer.Cancel()
	}
	return s.Stream.Close()
}

// Abort is Close, since a datagram socket has no reset.
func (s *unixgramStream) Abort() error { return s.Close() }
