package loopnet_test

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestCloseInterruptsWaitingCalls(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, _ := r.pair()
		reading := r.start(func(*loop.Task) error { return readError(a) })
		writing := r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(a, noise)) })
		r.rest()
		r.check(a.Close())
		for _, err := range []error{r.await(reading), r.await(writing), a.Close(), a.CloseWrite(), a.Send(nil), a.SetDeadline(time.Time{})} {
			testutil.ErrorIs(r, err, net.ErrClosed)
			testutil.Equal(r, err.(*net.OpError).Source, a.LocalAddr())
		}
	})
}

func TestUnreadInputDoesNotLoseTheTail(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		a, b := r.pair()
		r.send(a, "never read")
		r.rest()
		r.send(b, text)
		r.check(b.Close())
		part := len(text) / 12
		for rest := text; rest != ""; rest = rest[part:] {
			_ = a.Send([]byte("nor this")) // fails once b has all acknowledged and is gone
			r.sleep(10 * time.Millisecond)
			r.expect(a, rest[:part])
		}
		r.check(r.await(r.closeOf(b)))
	})
}

func TestFlushEndsAtTheLingerTime(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, _ := r.pair(loopnet.WithLinger(time.Minute))
		start := r.loop.Now()
		r.send(a, r.excess())
		r.check(a.Close())
		err := r.await(r.closeOf(a))
		testutil.ErrorIs(r, err, os.ErrDeadlineExceeded)
		testutil.Contains(r, err, "unsent")
		testutil.Equal(r, r.loop.Since(start), time.Minute)
	})
}

func TestCloseFreesTheDescriptorWithoutThePeer(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		a, b := r.pair()
		r.send(a, "x")
		r.expect(b, "x")
		before := testutil.OpenDescriptors()
		r.check(a.Close())
		testutil.Equal(t, testutil.OpenDescriptors(), before-1)
	})
}

func TestPeerThatHasEverythingAndKeepsTalkingIsDroppedSoon(t *testing.T) {
	for linger, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 1500 * time.Millisecond} {
		onKernel(t, tcp, func(r *rig) {
			a, b := r.pair(loopnet.WithLinger(linger))
			r.send(b, "x")
			r.rest()
			r.check(a.Close())
			start := r.loop.Now()
			for b.Send([]byte("x")) == nil {
				r.sleep(10 * time.Millisecond)
			}
			if got := r.loop.Since(start); got < want || got > want+400*time.Millisecond {
				t.Errorf("dropped after %v, want %v", got, want)
			}
		})
	}
}

// outsidePeer runs peer on a goroutine, with a connection to the address that it returns.
func outsidePeer(t *testing.T, peer func(net.Conn)) string {
	ln := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	var wg sync.WaitGroup
	wg.Go(func() {
		if c, err := ln.Accept(); err == nil {
			defer c.Close()
			peer(c)
		}
	})
	t.Cleanup(func() {
		wg.Wait()
		ln.Close()
	})
	return ln.Addr().String()
}

func TestClosingTheLoopFlushes(t *testing.T) {
	for name, opts := range map[string][]loop.Option{"real time": nil, "paused clock": {loop.WithClock(loop.NewFakeClock())}} {
		t.Run(name, func(t *testing.T) {
			done := make(chan struct{})
			defer close(done)
			address := outsidePeer(t, func(c net.Conn) {
				_, _ = io.WriteString(c, "never read")
				time.Sleep(20 * time.Millisecond)
				(&rig{T: t}).expectAll(c, noise)
				<-done // so the loop cannot be waiting for an EOF
			})
			var events testutil.Events
			start := time.Now()
			testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
				c := testutil.Must(loopnet.New(task.Loop()).Dial(task, "tcp", address))
				c.OnClose(func(err error) { events.Add("closed: %v", err) })
				return c.Send([]byte(noise))
			}, append(opts, loop.WithCloseTimeout(time.Minute))...))
			events.Want(t, "closed: <nil>")
			testutil.Equal(t, time.Since(start) < time.Minute, true)
		})
	}
}

func TestClosingTheLoopGivesUpOnADeafPeer(t *testing.T) {
	done := make(chan struct{})
	defer close(done)
	address := outsidePeer(t, func(net.Conn) { <-done })
	var closeErr error
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		c := testutil.Must(loopnet.New(task.Loop()).Dial(task, "tcp", address))
		c.OnClose(func(err error) { closeErr = err })
		return c.Send([]byte(noise))
	}, loop.WithCloseTimeout(20*time.Millisecond)))
	testutil.Contains(t, closeErr, "unsent")
}

func TestClosingTheLoopClosesEverySocket(t *testing.T) {
	before := testutil.OpenDescriptors()
	var last *rig
	onKernel(t, tlsTCP, func(r *rig) {
		last = r
		ln := r.listen()
		r.dial(ln).OnClose(func(err error) { r.events.Add("closed: %v", err) })
		testutil.Must(r.net.Dial(r.task, "tcp", ln.Addr().String())) // stuck in the handshake
		r.bind()
		r.rest()
	})
	testutil.Equal(t, testutil.OpenDescriptors(), before)
	last.events.Want(t, "closed: <nil>")
	testutil.Equal(t, len(last.errors), 0)
	testutil.ErrorIs(t, testutil.Second(last.net.Listen("tcp", "127.0.0.1:0")), loop.ErrClosed)
	testutil.Equal(t, testutil.OpenDescriptors(), before)
}

// floodUntilError returns how many bytes c took, or gives up at most.
func floodUntilError(c io.Writer, most int) (total int) {
	for chunk := make([]byte, 1<<20); total < most; total += len(chunk) {
		if _, err := c.Write(chunk); err != nil {
			break
		}
	}
	return total
}

func TestClosedConnectionDoesNotSwallowAFloodForEver(t *testing.T) {
	const most = 64<<20 + flood
	for _, unsent := range []string{"", noise} {
		onKernel(t, tcp, func(r *rig) {
			a, b := r.pair()
			r.send(b, "x")
			r.rest()
			r.send(a, unsent)
			r.check(a.Close())
			testutil.Equal(t, floodUntilError(b, most) < most, true)
		})
	}
}

func TestPeerPastTheReceiveLimitIsNotReadOn(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		a, b := r.pair(loopnet.WithReceiveLimit(1000))
		b.OnData(func([]byte) int { return 0 })
		r.send(b, "last words")
		testutil.Equal(t, floodUntilError(a, flood) < flood, true)
		r.expect(a, "last words")
		testutil.ErrorIs(t, r.theError(), loopnet.ErrLimit)
	})
}

func TestResetIsNoOrderlyEndInTaskStyle(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		a, b := r.pair()
		closed := r.closeOf(a)
		b.Abort()
		testutil.ErrorIs(r, readError(a), syscall.ECONNRESET)
		r.check(a.Close())
		testutil.ErrorIs(r, r.await(closed), syscall.ECONNRESET)
	})
}

// An unacknowledged stream has its tail in flight for a number of looks.
type unacknowledged struct {
	sock.Stream
	looks *int
}

func (s unacknowledged) Delivered() bool {
	*s.looks--
	return *s.looks < 0
}

func TestClosingTheLoopWaitsBrieflyForATailInFlight(t *testing.T) {
	for _, inFlight := range []int{3, math.MaxInt} {
		done := make(chan struct{})
		defer close(done)
		address := outsidePeer(t, func(net.Conn) { <-done })
		looks, start := inFlight, time.Now()
		testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
			slow := layer{wrap: func(s sock.Stream) sock.Stream { return unacknowledged{s, &looks} }}
			loopnet.NewOver(task.Loop(), slow.over(task.Loop()))
			return testutil.Must(loopnet.New(task.Loop()).Dial(task, "tcp", address)).Send([]byte("tail"))
		}, loop.WithCloseTimeout(time.Minute)))
		testutil.Equal(t, inFlight-looks > 3, true)
		testutil.Equal(t, time.Since(start) < time.Minute, true)
	}
}

func TestConnectionOpenedWhileTheLoopClosesIsClosedToo(t *testing.T) {
	var events testutil.Events
	start := time.Now()
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		a, _ := r.pair()
		r.send(a, noise)
		a.OnClose(func(error) {
			out, in, err := os.Pipe()
			r.check(err)
			testutil.Must(r.net.FileConn(in)).OnClose(func(err error) { events.Add("closed: %v", err) })
			r.Cleanup(func() { r.check(errors.Join(in.Close(), out.Close())) })
		})
		return nil
	}, loop.WithCloseTimeout(20*time.Second)))
	events.Want(t, "closed: <nil>")
	testutil.Equal(t, time.Since(start) < 20*time.Second, true)
}

func TestOnCloseSetAgainAfterTheCloseIsCalled(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		a, _ := r.pair()
		a.Abort()
		for range 2 {
			testutil.ErrorIs(r, r.await(r.closeOf(a)), syscall.ECONNABORTED)
		}
	})
}
