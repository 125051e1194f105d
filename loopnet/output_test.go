package loopnet_test

import (
	"io"
	"net"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestSendCopiesAndOnDrainFollows(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		a, b := r.pair()
		a.OnDrain(func() { r.events.Add("drained to %d", a.Buffered()) })
		p := []byte(text)
		r.check(a.Send(p))
		clear(p)
		r.rest()
		r.events.Want(r)
		testutil.Equal(r, a.Buffered() > 0, true)
		r.expect(b, text)
		r.rest()
		r.events.Want(r, "drained to 0")
	})
}

func TestOnDrainPacesAProducer(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		const part = 100_000
		text := noise[:testutil.Scaled(50, 15)*part]
		left := text
		more := func() {
			r.send(a, left[:part])
			if len(left) == part {
				r.check(a.Close())
			}
			left = left[part:]
		}
		a.OnDrain(more)
		more()
		r.expectAll(b, text)
	})
}

func TestClientThatNeverReadsCostsBoundedMemory(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		ln := r.listen()
		var served []*loopnet.Conn
		ln.OnAccept(func(c *loopnet.Conn) {
			served = append(served, c)
			echo(c)
		})
		deaf := r.dial(ln)
		r.loop.Go(func(*loop.Task) error {
			_, _ = io.WriteString(deaf, text+text) // cancelled, if the test fails
			return deaf.CloseWrite()
		})
		r.rest()
		if held := served[0].Buffered(); held == 0 || held > 512<<10 {
			r.Errorf("the server holds %d bytes", held)
		}
		other := r.dial(ln)
		r.send(other, "served")
		r.expect(other, "served")
		r.expectAll(deaf, text+text)
	})
}

func TestHighWaterStopsPipelinedRequests(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		a, b := r.pair(loopnet.WithHighWater(1000))
		onLines(b, func(line string) {
			r.record(line)
			r.send(b, text)
		})
		r.send(a, "1\n2\n3\n")
		r.rest()
		r.events.Want(r, "1", "2") // the second uses up the allowance
		for range 3 {
			r.expect(a, text)
		}
		r.events.Want(r, "3")
	})
}

func TestTwoFloodingEndsDoNotStall(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		a, b := r.pair()
		r.send(a, text)
		r.send(b, text)
		r.expect(a, text)
		r.expect(b, text)
	})
}

func TestSendLimit(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, _ := r.pair(loopnet.WithSendLimit(1 << 20))
		var err error
		for err == nil {
			err = a.Send([]byte(noise[:100_000]))
			if a.Buffered() > 1<<20+1000 {
				r.Fatalf("%d bytes are buffered", a.Buffered())
			}
		}
		testutil.ErrorIs(r, err, loopnet.ErrLimit)
		testutil.Contains(r, err, "send limit", "1048576 bytes")
		testutil.ErrorIs(r, a.Send(nil), net.ErrClosed)
		r.rest()
		testutil.ErrorIs(r, r.theError(), loopnet.ErrLimit)
		testutil.ErrorIs(r, r.await(r.closeOf(a)), loopnet.ErrLimit)
	})
}

func TestOptionsRefuseNonsense(t *testing.T) {
	testutil.Panics(t, "WithHighWater", func() { loopnet.WithHighWater(0) })
	testutil.Panics(t, "WithDialTimeout", func() { loopnet.WithDialTimeout(-1) })
	testutil.Panics(t, "nil function", func() { loopnet.WithErrorHandler(nil) })
}

// clients connects n clients to ln, and returns both ends of each.
func (r *rig) clients(ln *loopnet.Listener, n int) (dialled, accepted []*loopnet.Conn) {
	for range n {
		dialled = append(dialled, r.dial(ln))
		accepted = append(accepted, testutil.Must(ln.AcceptConn()))
	}
	return dialled, accepted
}

// fillSocket sends until the kernel takes no more, and leaves at most 128 KiB unsent.
func (r *rig) fillSocket(c *loopnet.Conn) {
	for chunk := []byte(noise[:64<<10]); c.Buffered() == 0; r.rest() {
		r.check(c.Send(chunk))
	}
}

func TestTotalSendLimitResetsTheConnectionWithMostUnsent(t *testing.T) {
	onSomeStreams(t, func(r *rig) {
		const unit = 512 << 10
		dialled, served := r.clients(r.listen(loopnet.WithTotalSendLimit(10*unit)), 3)
		for i, units := range []int{2, 5, 1} {
			r.fillSocket(served[i])
			r.send(served[i], noise[:units*unit])
		}
		r.check(served[1].Close()) // it counts while it flushes
		flushed := r.closeOf(served[1])

		r.send(served[2], noise[:2*unit])
		testutil.Equal(r, served[1].Buffered(), 0)
		testutil.ErrorIs(r, r.await(flushed), loopnet.ErrLimit)

		err := served[2].Send([]byte(noise[:5*unit]))
		testutil.ErrorIs(r, err, loopnet.ErrLimit)
		testutil.Contains(r, err, "total send limit", "5242880 bytes")

		r.send(served[0], noise[:7*unit]) // what the others held is free again
		r.check(served[0].Close())
		testutil.Equal(r, strings.HasSuffix(string(testutil.Must(io.ReadAll(dialled[0]))), noise[:7*unit]), true)
		testutil.ErrorIs(r, r.theError(), loopnet.ErrLimit)
	})
}

func TestTotalSendLimitSparesBytesThatTheKernelWouldTake(t *testing.T) {
	onStreams(t, func(r *rig) {
		dialled, served := r.clients(r.listen(loopnet.WithTotalSendLimit(5000)), 8)
		for _, c := range served {
			r.send(c, noise[:4000])
		}
		for _, c := range dialled {
			r.expect(c, noise[:4000])
		}
	})
}

func TestTotalSendLimitIsSeparateForEachListener(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		limit := loopnet.WithTotalSendLimit(1 << 20)
		for range 2 {
			dialled, accepted := r.pair(limit)
			r.fillSocket(accepted)
			r.send(accepted, noise[:800<<10])
			r.send(dialled, overflow)
		}
	})
}

func TestTotalSendLimitCountsTheRecordsOfAWrite(t *testing.T) {
	inWorld(t, tlsTCP, func(r *rig) {
		_, b := r.pair(loopnet.WithTotalSendLimit(100))
		writing := r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(b, noise)) })
		testutil.ErrorIs(r, r.await(writing), loopnet.ErrLimit)
	})
}

func TestSecondWriteAfterThePeersCloseFails(t *testing.T) {
	for _, tr := range []transport{tcp, tlsTCP} {
		t.Run(tr.name, func(t *testing.T) {
			onBoth(t, tr, func(r *rig) {
				a, b := r.pair()
				for range 20 { // after some exchanges the kernel delays its acknowledgements
					r.send(a, "ping")
					r.expect(b, "ping")
					r.send(b, "pong")
					r.expect(a, "pong")
				}
				r.send(b, "left unread")
				r.check(b.Close())
				write := func() error {
					r.sleep(200 * time.Millisecond)
					return testutil.Second(io.WriteString(a, "x"))
				}
				r.check(write())
				testutil.ErrorIs(r, write(), syscall.EPIPE)
			})
		})
	}
}

func TestAbortOfAUnixStreamResetsOnlyIfInputIsUnread(t *testing.T) {
	onBoth(t, streams[1], func(r *rig) {
		a, b := r.pair()
		testutil.Must(io.WriteString(b, "written"))
		b.Abort()
		r.expectAll(a, "written")
		testutil.ErrorIs(r, testutil.Second(io.WriteString(a, "x")), syscall.EPIPE)

		if runtime.GOOS == "linux" {
			a, b = r.pair()
			testutil.Must(io.WriteString(a, "unread"))
			b.Abort()
			testutil.ErrorIs(r, readError(a), syscall.ECONNRESET)
		}
	})
}

func TestCloseNotifyToAPeerThatHasLeftIsNoFailure(t *testing.T) {
	onBoth(t, tlsUnix, func(r *rig) {
		for last, want := range map[string]error{"": nil, "lost": syscall.EPIPE} {
			a, b := r.pair()
			echo(a)
			a.PauseReading()
			r.check(b.Close())
			r.rest()
			r.send(a, last)
			r.check(a.Close())
			testutil.ErrorIs(r, r.await(r.closeOf(a)), want)
		}
	})
}

func TestEOFFollowsTheLastBytesAfterAFailedWrite(t *testing.T) {
	onBoth(t, streams[1], func(r *rig) {
		a, b := r.pair()
		a.PauseReading()
		closed := r.closeOf(a)
		r.send(b, "last words")
		r.check(b.Close())
		r.rest()
		testutil.ErrorIs(r, testutil.Second(io.WriteString(a, "x")), syscall.EPIPE)
		r.loop.CallLater(time.Second, a.ResumeReading)
		r.expectAll(a, "last words")
		testutil.ErrorIs(r, r.await(closed), syscall.EPIPE)
	})
}
