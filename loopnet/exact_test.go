package loopnet_test

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

// heartbeats fails unless each of n round trips, a second apart, takes no virtual time.
func (r *rig) heartbeats(n int) {
	a, b := r.pair()
	echo(b)
	start := r.loop.Now()
	for range n {
		r.check(a.SetDeadline(r.loop.Now().Add(time.Nanosecond)))
		r.send(a, "beat")
		r.expect(a, "beat")
		r.sleep(time.Second)
	}
	r.check(errors.Join(a.SetDeadline(r.loop.Now().Add(time.Nanosecond)), a.CloseWrite()))
	testutil.Equal(r, readError(a), io.EOF)
	testutil.Equal(r, r.loop.Since(start), time.Duration(n)*time.Second)
}

func TestADayOfHeartbeats(t *testing.T) {
	onKernel(t, tcp, func(r *rig) { r.heartbeats(testutil.Scaled(24*60*60, 60*60)) })
}

func TestMegabytesTakeNoVirtualTime(t *testing.T) {
	for _, tr := range streams {
		onKernel(t, tr, func(r *rig) {
			text := r.excess()
			start := r.loop.Now()
			r.loop.CallLater(time.Nanosecond, func() {})
			a, b := r.pair()
			echo(b)
			r.send(a, text)
			r.expect(a, text)
			testutil.Equal(t, r.loop.Since(start), 0)
		})
	}
}

func TestDatagramsTakeNoVirtualTime(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		c := r.dialUDP(r.bindEcho().LocalAddr())
		for range 1000 {
			r.check(c.SetDeadline(r.loop.Now().Add(time.Nanosecond)))
			r.send(c, "beat")
			r.expect(c, "beat")
			r.sleep(time.Second)
		}
	})
}

// A lateStream does its writes and its EOF some real time later, unknown to the loop.
type lateStream struct {
	sock.Stream
	loop    *loop.Loop
	pending []func() error
}

func (s *lateStream) later(step func() error) {
	s.pending = append(s.pending, step)
	time.AfterFunc(3*time.Millisecond, s.loop.Notice(func() {
		if len(s.pending) > 0 {
			s.loop.Report(s.pending[0]())
			s.pending = s.pending[1:]
		}
	}))
}

func (s *lateStream) Write(p []byte) (int, error) {
	p = slices.Clone(p)
	s.later(func() error { return testutil.Second(s.Stream.Write(p)) })
	return len(p), nil
}

func (s *lateStream) CloseWrite() error {
	s.later(s.Stream.CloseWrite)
	return nil
}

func (s *lateStream) Close() error {
	s.pending = nil
	return s.Stream.Close()
}

func deliversLate(l *loop.Loop) sock.Stack {
	return layer{wrap: func(s sock.Stream) sock.Stream { return &lateStream{Stream: s, loop: l} }}.over(l)
}

func TestClockWaitsForASocketThatDeliversLate(t *testing.T) {
	for _, tr := range []transport{tcp, tlsTCP} {
		onStack(t, tr, deliversLate, func(r *rig) { r.heartbeats(10) })
	}
}

func TestTrafficThatNobodyWaitsForDoesNotHoldTheClock(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		a, b := r.pair()
		r.send(a, noise)
		b.PauseReading()
		echo(b)
		r.dial(r.listen())
		r.check(r.bind().SendTo(nil, r.bind().LocalAddr()))
		start := time.Now()
		for range 1000 {
			r.sleep(time.Hour)
		}
		testutil.Equal(t, time.Since(start) < 4*time.Second, true) // less than the wait for lost bytes
	})
}

func TestWildcardSocketsAreCounted(t *testing.T) {
	for _, network := range []string{"tcp", "tcp4"} {
		onStack(t, transport{network: network, address: ":0"}, deliversLate, func(r *rig) { r.heartbeats(3) })
	}
}

// A lossyStream loses what is written to it.
type lossyStream struct{ sock.Stream }

func (lossyStream) Write(p []byte) (int, error) { return len(p), nil }

func TestLostDatagramIsWrittenOff(t *testing.T) {
	lossy := layer{wrap: func(s sock.Stream) sock.Stream { return lossyStream{s} }}
	onStack(t, tcp, lossy.over, func(r *rig) {
		pc := r.bind()
		r.send(r.dialUDP(pc.LocalAddr()), "lost")
		start := time.Now()
		testutil.Equal(t, r.task.Timeout(time.Hour, func() error {
			_, _, err := pc.ReadFrom(make([]byte, 10))
			return err
		}), loop.ErrElapsed)
		testutil.Equal(t, time.Since(start) >= 250*time.Millisecond, true)
	})
}
