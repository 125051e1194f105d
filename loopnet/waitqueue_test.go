package loopnet_test

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// crowd returns how many tasks wait on one socket in the tests that count their work.
func crowd() int { return testutil.Scaled(10_000, 2_000) }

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
		_, accepted := r.gather(crowd(), func(*loop.Task) error { return testutil.Second(ln.Accept()) })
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
		_, received := r.gather(crowd(), func(*loop.Task) error { return readPacket(pc) })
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
		tasks, sent := r.gather(crowd(), func(*loop.Task) error { return testutil.Second(from.WriteTo([]byte("x"), full.LocalAddr())) })
		tasks[0].Cancel()
		*calls = 0
		r.rest()
		r.atMost("retries in a second", *calls, 50)

		full.OnPacket(func([]byte, net.Addr) {})
		r.check(testutil.Second(from.WriteTo([]byte("x"), other.LocalAddr())))
		r.sleep(time.Hour)
		testutil.Equal(r, *sent, crowd()-1)
	})
}

// A herd is a crowd of tasks that wait on one Conn.
type herd struct {
	tasks     []*loop.Task
	futures   []*loop.Future[struct{}]
	succeeded *int
}

func (r *rig) newHerd(wait func(*loop.Task) error) *herd {
	h := new(herd)
	h.futures, h.succeeded = r.gather(crowd(), func(t *loop.Task) error {
		h.tasks = append(h.tasks, t)
		return wait(t)
	})
	return h
}

// resumedBy returns how many of the tasks event resumes. A task has a new Waker after each wait.
func (h *herd) resumedBy(r *rig, event func()) (resumed int) {
	before := make([]loop.Waker, len(h.tasks))
	for i, t := range h.tasks {
		before[i] = t.Waker()
	}
	event()
	r.rest()
	for i, t := range h.tasks {
		if t.Waker() != before[i] {
			resumed++
		}
	}
	return resumed
}

// onSomeStreams is a share of onStreams, for costly tests. A send of overflowUnix fills these sockets.
func onSomeStreams(t *testing.T, test func(*rig)) {
	t.Run("unix", func(t *testing.T) { onKernel(t, streams[1], test) })
	t.Run("simulated tls", func(t *testing.T) { inWorld(t, tlsTCP, test) })
}

func TestOneByteResumesOneReader(t *testing.T) {
	onSomeStreams(t, func(r *rig) {
		a, b := r.pair()
		selects := false
		h := r.newHerd(func(t *loop.Task) error {
			selects = !selects
			if selects {
				if _, err := t.Select(b); err != nil {
					return err
				}
			}
			return readError(b)
		})
		for range 4 {
			testutil.Equal(r, h.resumedBy(r, func() { r.send(a, "x") }), 1)
		}
		r.atMost("resumptions", h.resumedBy(r, func() { r.send(a, noise[:100]) }), 200)
		testutil.Equal(r, *h.succeeded, 104)
		testutil.Equal(r, h.resumedBy(r, func() {
			r.check(b.SetReadDeadline(r.loop.Now().Add(time.Hour)))
			b.PauseReading()
			b.ResumeReading()
		}), 0)
		testutil.Equal(r, h.resumedBy(r, func() { r.check(a.CloseWrite()) }), crowd()-104)
	})
}

func TestInputReachesAReaderWhenAnotherTaskPassesItUp(t *testing.T) {
	for name, passUp := range map[string]func(*loop.Task, *loopnet.Conn){
		"does not read":       func(t *loop.Task, c *loopnet.Conn) { _, _ = t.Select(c) },
		"chooses another":     func(t *loop.Task, c *loopnet.Conn) { _, _ = t.Select(readyOnceWoken{new(bool)}, c) },
		"reads only one byte": func(_ *loop.Task, c *loopnet.Conn) { _ = readError(c) },
	} {
		t.Run(name, func(t *testing.T) {
			onStreams(t, func(r *rig) {
				a, b := r.pair()
				r.gather(3, func(t *loop.Task) error {
					passUp(t, b)
					return nil
				})
				r.loop.CallLater(time.Second, func() { r.send(a, "xxxx") })
				r.check(r.task.Timeout(time.Minute, func() error { return readError(b) }))
				testutil.Equal(r, r.loop.Stats().Tasks, 1)
			})
		})
	}
}

// readyOnceWoken is a source that is ready from the moment its task resumes.
type readyOnceWoken struct{ woken *bool }

func (s readyOnceWoken) Ready() bool            { return *s.woken }
func (readyOnceWoken) Subscribe(loop.Waker)     {}
func (s readyOnceWoken) Unsubscribe(loop.Waker) { *s.woken = true }

func TestRoomResumesOnlyTheWritersThatFit(t *testing.T) {
	onSomeStreams(t, func(r *rig) {
		const size = 200
		a, b := r.pair(withLinuxBuffers)
		r.fillSocket(a)
		next := 0
		h := r.newHerd(func(t *loop.Task) error {
			part := noise[next : next+size]
			next += size
			r.check(a.SetWriteDeadline(r.loop.Now().Add(time.Hour)))
			return testutil.Second(io.WriteString(a, part))
		})
		h.futures[0].Cancel() // it holds the lock
		h.futures[1].Cancel()
		r.rest()
		got := collect(b)
		b.PauseReading()
		a.OnDrain(b.PauseReading)
		resumed := h.resumedBy(r, b.ResumeReading)
		if *h.succeeded == 0 || *h.succeeded == crowd()-2 {
			r.Fatalf("%d writes are done, want some of them", *h.succeeded)
		}
		r.atMost("resumptions", resumed, *h.succeeded+1)

		b.ResumeReading()
		r.rest()
		testutil.Equal(r, *h.succeeded, crowd()-2)
		testutil.Equal(r, strings.HasSuffix(got.String(), noise[2*size:crowd()*size]), true)
	})
}

func TestWriterThatAlwaysHasMoreStarvesNoOther(t *testing.T) {
	onSomeStreams(t, func(r *rig) {
		a, b := r.pair()
		r.start(func(*loop.Task) error {
			return errors.Join(testutil.Second(io.WriteString(a, overflowUnix)), testutil.Second(io.WriteString(a, overflowUnix)))
		})
		r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(a, "heartbeat")) })
		r.expect(b, overflowUnix)
		r.expect(b, "heartbeat")
	})
}
