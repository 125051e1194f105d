package inflight

import (
	"net"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// A site is a ledger with one listener, on a loop that never turns.
type site struct {
	*testing.T
	ledger   *ledger
	listener sock.Listener
}

func newSite(t *testing.T) site {
	l := testutil.Must(loop.New(loop.WithClock(loop.NewFakeClock())))
	t.Cleanup(func() { testutil.Check(t, l.Close()) })
	s := site{T: t, ledger: Count(l, sock.Kernel(l)).(*ledger)}
	s.listener = testutil.Must(s.ledger.Listen("tcp", "127.0.0.1:0", sock.Options{}))
	s.own(s.listener)
	return s
}

func (s site) own(socket sock.Socket) {
	testutil.Check(s, socket.Notify(func(poller.Interest) {}))
	s.Cleanup(func() { testutil.Check(s, socket.Close()) })
}

func (s site) dial() sock.Stream {
	stream := testutil.Must(s.ledger.Dial("tcp", s.listener.LocalAddr().(*net.TCPAddr), sock.Options{}))
	s.own(stream)
	return stream
}

func (s site) pair() (dialled, accepted sock.Stream) {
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
func (s site) heldAfter(quiet time.Duration) bool {
	s.ledger.inTransit()
	s.ledger.quietFrom = time.Now().Add(-quiet)
	s.ledger.inTransit()
	return s.ledger.inTransit()
}

func TestWhatNeverArrivesIsWrittenOff(t *testing.T) {
	for name, await := range map[string]func(site) error{
		"connect": func(s site) error { return s.dial().Want(poller.Write) },
		"accept": func(s site) error {
			s.dial()
			return s.listener.Want(poller.Read)
		},
		"bytes": func(s site) error {
			a, b := s.pair()
			testutil.Must(a.Write([]byte("x")))
			return b.Want(poller.Read)
		},
		"EOF": func(s site) error {
			a, b := s.pair()
			testutil.Check(s, a.CloseWrite())
			return b.Want(poller.Read)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			testutil.Check(t, await(s))
			testutil.Equal(t, s.heldAfter(0), true)
			testutil.Equal(t, s.heldAfter(2*streamPatience), false)
		})
	}
}
