package loopnet_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// onLines has fn called with each line of c.
func onLines(c *loopnet.Conn, fn func(line string)) {
	c.OnData(func(data []byte) int {
		end := bytes.IndexByte(data, '\n')
		if end >= 0 {
			fn(string(data[:end]))
		}
		return end + 1
	})
}

func (r *rig) record(line string) { r.events.Add("%s", line) }

func TestUnconsumedBytesComeBackWithTheNext(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		onLines(b, r.record)
		closed := r.closeOf(b)
		r.send(a, "one\ntwo\nthr")
		r.rest()
		r.events.Want(r, "one", "two")
		r.send(a, "ee\n")
		r.check(a.Close())
		r.check(r.await(closed))
		r.events.Want(r, "three")
	})
}

func TestEOFInsideAFrame(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		onLines(b, func(line string) { r.send(b, line) })
		b.OnEOF(r.events.Func("EOF"))
		r.send(a, "whole\npart")
		r.check(a.CloseWrite())
		testutil.Equal(r, r.await(r.closeOf(b)), io.ErrUnexpectedEOF)
		r.expectAll(a, "whole")
		r.events.Want(r)
	})
}

func TestReplyGoesOutAfterThePeersHalfClose(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		var got []byte
		b.OnData(func(data []byte) int {
			got = append(got, data...)
			return len(data)
		})
		b.OnEOF(func() { r.check(errors.Join(b.Send(got), b.CloseWrite())) })
		closed := r.closeOf(b)
		r.send(a, noise[:1<<20])
		r.check(a.CloseWrite())
		r.expectAll(a, noise[:1<<20])
		r.check(r.await(closed)) // both directions have ended
	})
}

func TestEOFClosesAfterFlushing(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		a, b := r.pair()
		echo(b)
		r.send(a, text)
		r.check(a.CloseWrite())
		r.expectAll(a, text)
	})
}

func TestOnCloseAloneHearsOfTheEnd(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.check(a.Close())
		r.check(r.await(r.closeOf(b)))
	})
}

func TestPauseHoldsBytesAndEOF(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		onLines(b, func(line string) {
			r.record(line)
			b.PauseReading()
		})
		b.OnEOF(r.events.Func("EOF"))
		r.send(a, "1\n2\n")
		r.check(a.Close())
		for _, want := range []string{"1", "2", "EOF"} {
			r.rest()
			b.ResumeReading()
			r.events.Want(r, want)
		}
		r.rest()
		r.events.Want(r)
	})
}

func TestResumeOffersAgainWithoutAPause(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		a, b := r.pair()
		b.OnData(func([]byte) int { return 0 })
		r.send(a, "x")
		r.rest()
		b.OnData(func(data []byte) int {
			r.record(string(data))
			return 0
		})
		r.rest()
		b.ResumeReading()
		r.rest()
		r.events.Want(r, "x", "x")
	})
}

func TestChangingWhoReads(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.send(a, "task,skipped\ntask again")
		r.expect(b, "task,")
		b.OnData(func([]byte) int {
			onLines(b, func(line string) {
				r.record(line)
				b.OnData(nil)
			})
			return 0
		})
		r.rest()
		r.events.Want(r, "skipped")
		r.expect(b, "task again")
	})
}

func TestResetReachesOnClose(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		a, b := r.pair()
		echo(b)
		a.Abort()
		testutil.ErrorIs(r, r.await(r.closeOf(a)), syscall.ECONNABORTED)
		testutil.ErrorIs(r, r.await(r.closeOf(b)), syscall.ECONNRESET)
		testutil.ErrorIs(r, b.Send([]byte("x")), net.ErrClosed)
		testutil.ErrorIs(r, b.Send([]byte("x")), syscall.ECONNRESET)
	})
}

func TestPanicEndsItsConnectionAlone(t *testing.T) {
	for name, arm := range map[string]func(*loopnet.Conn){
		"OnAccept":  func(*loopnet.Conn) { panic("boom") },
		"OnData":    func(c *loopnet.Conn) { c.OnData(func([]byte) int { panic("boom") }) },
		"bad count": func(c *loopnet.Conn) { c.OnData(func(p []byte) int { return len(p) + 1 }) },
		"OnEOF":     func(c *loopnet.Conn) { echo(c); c.OnEOF(func() { panic("boom") }) },
		"OnDrain":   func(c *loopnet.Conn) { echo(c); c.OnDrain(func() { panic("boom") }) },
		"OnClose":   func(c *loopnet.Conn) { echo(c); c.OnClose(func(error) { panic("boom") }) },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, tcp, func(r *rig) {
				ln := r.listen()
				ln.OnAccept(arm)
				victim := r.dial(ln)
				r.send(victim, "x")
				r.check(victim.CloseWrite())
				r.rest()
				ln.OnAccept(echo)
				other := r.dial(ln)
				r.send(other, "alive")
				r.expect(other, "alive")
				_, _ = io.ReadAll(victim) // ends one way or another, or the test stalls
				_, isPanic := errors.AsType[*loop.PanicError](r.theError())
				testutil.Equal(r, isPanic, true)
			})
		})
	}
}

func TestFrameThatNeverEnds(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair(loopnet.WithReceiveLimit(1000))
		onLines(b, r.record)
		r.send(a, string(bytes.Repeat([]byte("x"), 1000))+"\n"+string(make([]byte, 1001)))
		err := r.await(r.closeOf(b))
		testutil.ErrorIs(r, err, loopnet.ErrLimit)
		testutil.Contains(r, err, "receive limit", "1000 bytes")
		testutil.Equal(r, len(r.events), 1)
	})
}

func TestIdleTimeout(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		onLines(b, r.record)
		b.SetIdleTimeout(time.Minute)
		closed := r.closeOf(b)
		r.sleep(50 * time.Second)
		r.send(a, "inbound")
		r.sleep(50 * time.Second)
		r.send(b, "outbound")
		start := r.loop.Now()
		testutil.ErrorIs(r, r.await(closed), loopnet.ErrIdle)
		testutil.Equal(r, r.loop.Since(start), time.Minute)
		r.expectAll(a, "outbound")
	})
}

func TestIdleTimeoutInTaskStyle(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		a.SetIdleTimeout(time.Second)
		a.SetIdleTimeout(0)
		b.SetIdleTimeout(time.Minute)
		err := readError(b)
		testutil.ErrorIs(r, err, loopnet.ErrIdle)
		testutil.Equal(r, err.(net.Error).Timeout(), true)
		testutil.Equal(r, readError(a), io.EOF)
	})
}

// The two are ready in one turn, and whichever comes first closes the other and reuses its descriptor.
func TestReusedDescriptorHearsNothingStale(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		a1, b1 := r.pair()
		a2, b2 := r.pair()
		var victim *loopnet.Conn
		for c, other := range map[*loopnet.Conn]*loopnet.Conn{b1: b2, b2: b1} {
			c.OnData(func(data []byte) int {
				r.record("data")
				victim = other
				other.Abort()
				r.bind().OnPacket(func([]byte, net.Addr) { r.record("stale") })
				return len(data)
			})
		}
		r.check(errors.Join(testutil.Second(a1.Write([]byte("x"))), testutil.Second(a2.Write([]byte("x")))))
		r.rest()
		r.events.Want(r, "data")
		testutil.ErrorIs(r, victim.Send([]byte("x")), net.ErrClosed)
		testutil.ErrorIs(r, readError(victim), net.ErrClosed)
	})
}

func TestConsumerThatPausesForEachFrameHoldsBoundedInput(t *testing.T) {
	onStreams(t, func(r *rig) {
		const frame = 100
		a, b := r.pair()
		r.send(a, r.excess())
		r.rest()
		taken, most := 0, 0
		b.OnData(func(data []byte) int {
			n := min(len(data), frame)
			testutil.Equal(r, string(data[:n]), noise[taken:taken+n])
			taken, most = taken+n, max(most, len(data))
			b.PauseReading()
			return n
		})
		for range 200 {
			b.ResumeReading()
			r.check(r.task.Yield())
		}
		if taken == 0 || most > 128<<10 {
			r.Errorf("took %d bytes, and held %d at once", taken, most)
		}
	})
}

func TestResumingInEveryTurnDoesNotKeepNewBytesOut(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		a, b := r.pair()
		onLines(b, r.record)
		r.send(a, "one ")
		r.rest()
		r.send(a, "line\n")
		for len(r.events) == 0 {
			b.ResumeReading()
			r.check(r.task.Yield())
		}
		r.events.Want(r, "one line")
	})
}

func TestOnEOFBesideATaskThatOnlyWrites(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		testutil.Must(io.WriteString(a, "before "))
		a.OnEOF(r.events.Func("EOF"))
		testutil.Must(io.WriteString(a, "after"))
		r.expect(b, "before after")
		r.check(b.CloseWrite())
		r.rest()
		r.events.Want(r, "EOF")
	})
}

func TestOnEOFLeavesAWaitingReadAlone(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		reading := r.start(func(*loop.Task) error { return readError(a) })
		r.rest()
		a.OnEOF(func() {})
		r.rest()
		r.send(b, "x")
		r.check(r.await(reading))
	})
}

func TestIdleTimeoutDropsUnsentBytes(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, _ := r.pair()
		r.send(a, r.excess())
		a.SetIdleTimeout(time.Hour)
		start := r.loop.Now()
		testutil.ErrorIs(r, r.await(r.closeOf(a)), loopnet.ErrIdle)
		testutil.Equal(r, r.loop.Since(start).Truncate(time.Hour), time.Hour)
		testutil.Equal(r, a.Buffered(), 0)
	})
}
