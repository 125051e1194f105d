package loopnet_test

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// crowd is how many tasks wait on one socket in the tests that count their work.
const crowd = 10_000

// gather starts n tasks that each call wait, and returns once all are waiting.
// The count is of the calls that have succeeded.
func (r *rig) gather(n int, wait func(*loop.Task) error) (tasks []*loop.Future[struct{}], succeeded *int) {
	succeeded = new(int)
	for range n {
		tasks = append(tasks, r.start(func(t *loop.Task) error {
			if wait(t) == nil {
				*succeeded++
			}
			return nil
		}))
	}
	r.rest()
	return tasks, succeeded
}

// atMost fails the test if more work was done than limit allows.
func (r *rig) atMost(what string, got, limit int) {
	r.Helper()
	if got > limit {
		r.Errorf("%d %s, want at most %d", got, what, limit)
	}
}

// A countingPacket counts the reads and writes of a datagram socket. Each resumed task makes one.
type countingPacket struct {
	sock.Packet
	calls *int
}

func (p countingPacket) ReadFrom(b []byte) (int, net.Addr, error) {
	*p.calls++
	return p.Packet.ReadFrom(b)
}

func (p countingPacket) WriteTo(b []byte, to net.Addr) error {
	*p.calls++
	return p.Packet.WriteTo(b, to)
}

type countingStack struct {
	sock.Stack
	calls *int
}

func (s countingStack) ListenPacket(network, address string, opts sock.Options) (sock.Packet, error) {
	p, err := s.Stack.ListenPacket(network, address, opts)
	return countingPacket{p, s.calls}, err
}

// countingCalls runs test with a count of the accepts, and of the calls on datagram sockets.
func countingCalls(t *testing.T, test func(r *rig, calls *int)) {
	calls := new(int)
	accepts := layer{wrap: func(s sock.Stream) sock.Stream { return s }, accept: func() error {
		*calls++
		return nil
	}}
	stack := func(l *loop.Loop) sock.Stack { return countingStack{accepts.over(l), calls} }
	onStack(t, tcp, stack, func(r *rig) { test(r, calls) })
}

func readPacket(pc *loopnet.PacketConn) error {
	_, _, err := pc.ReadFrom(make([]byte, 1))
	return err
}

func TestOneClientResumesOneAcceptor(t *testing.T) {
	countingCalls(t, func(r *rig, calls *int) {
		ln := r.listen()
		_, accepted := r.gather(crowd, func(*loop.Task) error { return testutil.Second(ln.Accept()) })
		*calls = 0
		for range 20 {
			r.check(ln.SetDeadline(r.loop.Now().Add(time.Hour)))
			r.dial(ln)
			r.rest()
			r.check(ln.SetDeadline(time.Time{}))
		}
		testutil.Equal(r, *accepted, 20)
		r.atMost("accepts", *calls, 20)
	})
}

func TestEveryAcceptorIsServedOrTimedOut(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		tasks, accepted := r.gather(10, func(*loop.Task) error {
			_, err := ln.Accept()
			if errors.Is(err, os.ErrDeadlineExceeded) {
				r.record("timeout")
			}
			return err
		})
		r.check(ln.SetDeadline(r.loop.Now().Add(time.Minute)))
		tasks[0].Cancel()
		for range 7 {
			r.start(func(*loop.Task) error { return r.dial(ln).Close() })
		}
		r.sleep(time.Minute + time.Second)
		testutil.Equal(r, *accepted, 7)
		r.events.Want(r, "timeout", "timeout")
	})
}

func TestOneDatagramResumesOneReader(t *testing.T) {
	countingCalls(t, func(r *rig, calls *int) {
		pc := r.bind()
		_, received := r.gather(crowd, func(*loop.Task) error { return readPacket(pc) })
		*calls = 0
		for range 20 {
			r.check(pc.SendTo([]byte("x"), pc.LocalAddr()))
			r.rest()
		}
		testutil.Equal(r, *received, 20)
		r.atMost("sends and receives", *calls, 2*20)
	})
}

func TestBurstOfDatagramsIsSharedOutInFewTurns(t *testing.T) {
	countingCalls(t, func(r *rig, calls *int) {
		const burst = 100
		pc := r.bind()
		_, received := r.gather(10*burst, func(*loop.Task) error { return readPacket(pc) })
		for range burst {
			r.check(pc.SendTo([]byte("x"), pc.LocalAddr()))
		}
		*calls = 0
		turns := 0
		for ; *received < burst; turns++ {
			r.check(r.task.Yield())
		}
		r.atMost("turns", turns, burst/4)
		r.atMost("receives", *calls, 2*burst)
	})
}

func TestWritersToAFullReceiverTakeTurns(t *testing.T) {
	countingCalls(t, func(r *rig, calls *int) {
		bind := func() *loopnet.PacketConn { return testutil.Must(r.net.ListenPacket("unixgram", r.socketPath())) }
		from, full, other := bind(), bind(), bind()
		filler := bind()
		for filler.SendTo([]byte("x"), full.LocalAddr()) == nil {
		}
		for from.SendTo([]byte("x"), full.LocalAddr()) == nil {
		}
		tasks, sent := r.gather(crowd, func(*loop.Task) error { return testutil.Second(from.WriteTo([]byte("x"), full.LocalAddr())) })
		tasks[0].Cancel()
		*calls = 0
		r.rest()
		r.atMost("retries in a second", *calls, 50)

		full.OnPacket(func([]byte, net.Addr) {})
		r.check(testutil.Second(from.WriteTo([]byte("x"), other.LocalAddr())))
		r.sleep(time.Hour)
		testutil.Equal(r, *sent, crowd-1)
	})
}
