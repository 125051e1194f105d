package inflight

import (
	"net"
	"testing"
	"time"

	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// A fixture is a tracker with one listener, on a loop that never turns.
type fixture struct {
	*testing.T
	tracker  *tracker
	listener sock.Listener
}

func newFixture(t *testing.T) fixture {
	l := testutil.Must(loop.New(loop.WithClock(loop.NewFakeClock())))
	t.Cleanup(func() { testutil.Check(t, l.Close()) })
	s := fixture{T: t, tracker: Count(l, kernel.New(l)).(*tracker)}
	s.listener = testutil.Must(s.tracker.Listen("tcp", "127.0.0.1:0", sock.Options{}))
	s.own(s.listener)
	return s
}

func (s fixture) own(socket sock.Socket) {
	testutil.Check(s, socket.Notify(func(poller.Interest) {}))
	s.Cleanup(func() { testutil.Check(s, socket.Close()) })
}

func (s fixture) dial() sock.Stream {
	stream := testutil.Must(s.tracker.Dial("tcp", s.listener.LocalAddr().(*net.TCPAddr), sock.Options{}))
	s.own(stream)
	return stream
}

func (s fixture) pair() (dialled, accepted sock.Stream) {
	dialled = s.dial()
	for accepted == nil || dialled.Connected() != nil {
		if stream, err := s.listener.Accept(); err == nil {
			accepted = stream
		}
	}
	s.own(accepted)
	return dialled, accepted
}

// heldAfter reports whether the clock is still held once nothing has happened for quiet.
func (s fixture) heldAfter(quiet time.Duration) bool {
	s.tracker.inTransit()
	s.tracker.quietSince = realtime.Now() - quiet
	s.tracker.inTransit()
	return s.tracker.inTransit()
}

func TestWhatNeverArrivesIsAssumedLost(t *testing.T) {
	for name, await := range map[string]func(fixture) error{
		"connect": func(s fixture) error { return s.dial().Want(poller.Write) },
		"accept": func(s fixture) error {
			s.dial()
			return s.listener.Want(poller.Read)
		},
		"bytes": func(s fixture) error {
			a, b := s.pair()
			testutil.Must(a.Write([]byte("x")))
			return b.Want(poller.Read)
		},
		"EOF": func(s fixture) error {
			a, b := s.pair()
			testutil.Check(s, a.CloseWrite())
			return b.Want(poller.Read)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			testutil.Check(t, await(s))
			testutil.Equal(t, s.heldAfter(0), true)
			testutil.Equal(t, s.heldAfter(2*streamLossTimeout), false)
		})
	}
}
