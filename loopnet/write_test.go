package loopnet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestLargeWriteTakesNoTimeout(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		a, b := r.pair()
		r.loop.Go(func(*loop.Task) error { return errors.Join(testutil.Second(io.WriteString(a, text)), a.Close()) })
		r.check(b.SetReadDeadline(r.loop.Now().Add(time.Minute)))
		r.expectAll(b, text)
	})
}

func TestInterruptedWriteCountsWhatItSent(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		a, b := r.pair()
		r.check(a.SetWriteDeadline(r.loop.Now().Add(time.Minute)))
		n, err := io.WriteString(a, text)
		testutil.ErrorIs(r, err, os.ErrDeadlineExceeded)
		r.check(a.SetWriteDeadline(time.Time{}))
		r.loop.Go(func(*loop.Task) error { return errors.Join(testutil.Second(io.WriteString(a, "end")), a.Close()) })
		r.expectAll(b, text[:n]+"end")
	})
}

func TestWritesAndSendsKeepTheirOrder(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		first, second := r.excess(), strings.Repeat("2", 1<<20)
		r.send(a, "sent,")
		r.loop.Go(func(*loop.Task) error { return testutil.Second(io.WriteString(a, first)) })
		r.loop.Go(func(*loop.Task) error { return errors.Join(testutil.Second(io.WriteString(a, second)), a.Close()) })
		r.expectAll(b, "sent,"+first+second)
	})
}

func TestSendDoesNotLandInsideAWrite(t *testing.T) {
	onStreams(t, func(r *rig) {
		text := r.excess()
		a, b := r.pair()
		r.loop.Go(func(*loop.Task) error { return errors.Join(testutil.Second(io.WriteString(a, text)), a.Close()) })
		r.rest()
		r.send(a, "after")
		r.expectAll(b, text+"after")
	})
}

func TestReadingWhileAWriteIsBlocked(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(b, noise)) })
		r.rest()
		r.send(a, "heard")
		r.expect(b, "heard")
	})
}

func TestHalfClose(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.send(a, noise[:1<<20])
		r.check(a.CloseWrite())
		testutil.ErrorIs(r, a.Send([]byte("x")), syscall.EPIPE)
		testutil.ErrorIs(r, testutil.Second(a.Write([]byte("x"))), syscall.EPIPE)
		r.expectAll(b, noise[:1<<20])
		r.send(b, "reply")
		r.check(b.Close())
		r.expectAll(a, "reply")
	})
}

func TestResetThatAWriteMeetsIsNoOrderlyEnd(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		a, b := r.pair()
		echo(a)
		a.PauseReading()
		closed := r.closeOf(a)
		b.Abort()
		r.rest()
		testutil.ErrorIs(r, testutil.Second(io.WriteString(a, "x")), syscall.ECONNRESET)
		a.ResumeReading()
		testutil.ErrorIs(r, r.await(closed), syscall.ECONNRESET)
	})
}

func TestLastWordsOutliveAFailedWrite(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		closed := r.closeOf(a)
		testutil.Must(io.WriteString(a, "hello"))
		r.send(b, "go away")
		r.check(b.Close())
		r.sleep(time.Minute)
		_, err := io.WriteString(a, noise)
		testutil.ErrorIs(r, err, syscall.EPIPE)
		r.rest()
		r.expect(a, "go away")
		r.check(a.Close())
		testutil.ErrorIs(r, r.await(closed), syscall.EPIPE)
	})
}

func TestCloseDuringAWriteFlushesWhatSendAccepted(t *testing.T) {
	onSomeStreams(t, func(r *rig) {
		a, b := r.pair()
		var written int
		r.loop.Go(func(*loop.Task) error {
			written, _ = io.WriteString(a, overflowUnix)
			return nil
		})
		r.rest()
		r.send(a, "sent")
		r.check(a.Close())
		got, _ := io.ReadAll(b)
		testutil.Equal(r, string(got) == noise[:written]+"sent", true)
	})
}

var tlsUnix = transport{"tls over unix", "unix", "", true}

// expectCutShort reads want and then an error from c. A Unix stream with no TLS cannot carry an error.
func (r *rig) expectCutShort(c io.Reader, want string) {
	r.Helper()
	got, err := io.ReadAll(c)
	if string(got) != want || err == nil && (r.network != "unix" || r.tls) {
		r.Errorf("read %d bytes and error %v, want %d bytes and an error", len(got), err, len(want))
	}
}

// onStreamsThatCanFail runs test on each kind of stream that can tell its peer of an error.
func onStreamsThatCanFail(t *testing.T, test func(*rig)) {
	t.Run("tcp", func(t *testing.T) { onBoth(t, tcp, test) })
	t.Run("simulated tls", func(t *testing.T) { inWorld(t, tlsTCP, test) })
	t.Run("tls over unix", func(t *testing.T) { onKernel(t, tlsUnix, test) })
}

func TestPeerSeesThatAWriteWasCutShort(t *testing.T) {
	for name, interrupt := range map[string]func(*rig, *loopnet.Conn, *loop.Future[struct{}]){
		"Close":     func(r *rig, c *loopnet.Conn, _ *loop.Future[struct{}]) { r.check(c.Close()) },
		"deadline":  func(r *rig, c *loopnet.Conn, _ *loop.Future[struct{}]) { r.check(c.SetWriteDeadline(r.loop.Now())) },
		"cancelled": func(_ *rig, _ *loopnet.Conn, serving *loop.Future[struct{}]) { serving.Cancel() },
	} {
		t.Run(name, func(t *testing.T) {
			onStreamsThatCanFail(t, func(r *rig) {
				var served *loopnet.Conn
				var written int
				ln := r.listen()
				serving := r.start(func(t *loop.Task) error {
					return ln.Serve(t, func(_ *loop.Task, c *loopnet.Conn) (err error) {
						served = c
						written, err = io.WriteString(c, testutil.Scaled(overflow, r.excess()))
						return err
					})
				})
				c := r.dial(ln)
				r.check(c.CloseWrite())
				r.rest()
				interrupt(r, served, serving)
				r.rest()
				r.expectCutShort(c, noise[:written])
			})
		})
	}
}

func TestTLSPeerSeesThatCloseWriteCutAWriteShort(t *testing.T) {
	onBoth(t, tlsUnix, func(r *rig) {
		a, b := r.pair()
		writing := r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(a, overflowUnix)) })
		r.rest()
		r.check(a.CloseWrite())
		testutil.ErrorIs(r, r.await(writing), syscall.EPIPE)
		testutil.ErrorIs(r, testutil.Second(io.ReadAll(b)), io.ErrUnexpectedEOF)
		r.send(b, "still heard")
		r.expect(a, "still heard")
	})
}

func TestSendingTheRestMakesAStreamWholeAgain(t *testing.T) {
	onSomeStreams(t, func(r *rig) {
		a, b := r.pair()
		r.check(a.SetWriteDeadline(r.loop.Now().Add(time.Second)))
		n, err := io.WriteString(a, overflowUnix)
		testutil.ErrorIs(r, err, os.ErrDeadlineExceeded)
		r.send(a, overflowUnix[n:])
		r.check(a.Close())
		r.expectAll(b, overflowUnix)
	})
}

func TestPeerSeesAPanic(t *testing.T) {
	fail := func(c *loopnet.Conn) {
		_ = c.Send([]byte("part"))
		panic("boom")
	}
	for name, serve := range map[string]func(*loop.Task, *loopnet.Listener) error{
		"handler": func(t *loop.Task, ln *loopnet.Listener) error {
			return ln.Serve(t, func(_ *loop.Task, c *loopnet.Conn) error { fail(c); return nil })
		},
		"handler that defers Close": func(t *loop.Task, ln *loopnet.Listener) error {
			return ln.Serve(t, func(_ *loop.Task, c *loopnet.Conn) error {
				defer c.Close()
				fail(c)
				return nil
			})
		},
		"callback": func(_ *loop.Task, ln *loopnet.Listener) error { ln.OnAccept(fail); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			onStreamsThatCanFail(t, func(r *rig) {
				ln := r.listen()
				c := r.dial(ln) // first, or on the BSDs the reset could reach the Dial
				r.start(func(t *loop.Task) error { return serve(t, ln) })
				r.expectCutShort(c, "part")
			})
		})
	}
}

// collect has c's input added to the builder that it returns.
func collect(c *loopnet.Conn) *strings.Builder {
	got := new(strings.Builder)
	c.OnData(func(data []byte) int {
		got.Write(data)
		return len(data)
	})
	return got
}

func TestPausedInputOutlivesAFailedWrite(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair(withLinuxBuffers)
		got, closed := collect(b), r.closeOf(b)
		b.OnEOF(r.events.Func("EOF"))
		b.PauseReading()
		r.send(a, noise[:100_000])
		r.check(a.Close())
		r.sleep(time.Minute)
		for b.Send([]byte("x")) == nil {
			r.rest()
		}
		r.rest()
		b.ResumeReading()
		if r.onBSD() && r.network == "tcp" && !r.tls { // the reset replaces the EOF
			testutil.ErrorIs(r, r.await(closed), syscall.ECONNRESET)
			r.events.Want(r)
		} else {
			testutil.ErrorIs(r, r.await(closed), syscall.EPIPE)
			r.events.Want(r, "EOF")
		}
		testutil.Equal(r, got.String() == noise[:100_000], true)
	})
}

func TestResetThatAWriteMetFirstFollowsTheBytes(t *testing.T) {
	for name, test := range map[string]func(*rig, *loopnet.Conn){
		"Write": func(r *rig, c *loopnet.Conn) {
			testutil.ErrorIs(r, testutil.Second(io.WriteString(c, "x")), r.writeAfterReset())
			r.expect(c, "last")
			testutil.ErrorIs(r, readError(c), syscall.ECONNRESET)
		},
		"Send, and later Read": func(r *rig, c *loopnet.Conn) {
			r.send(c, "x")
			r.rest()
			r.expect(c, "last")
			testutil.ErrorIs(r, readError(c), syscall.ECONNRESET)
		},
		"callbacks": func(r *rig, c *loopnet.Conn) {
			got := collect(c)
			c.OnEOF(r.events.Func("EOF"))
			c.PauseReading()
			r.send(c, "x")
			r.rest()
			c.ResumeReading()
			testutil.ErrorIs(r, r.await(r.closeOf(c)), syscall.ECONNRESET)
			testutil.Equal(r, got.String(), "last")
			r.events.Want(r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, tr := range []transport{tcp, tlsTCP} {
				onBoth(t, tr, func(r *rig) {
					a, b := r.pair()
					r.send(b, "last")
					r.rest()
					b.Abort()
					r.rest()
					test(r, a)
				})
			}
		})
	}
}

// wantDropped checks that err says how many bytes were lost, of a flood that nobody read.
func wantDropped(t *testing.T, err error) {
	t.Helper()
	testutil.ErrorIs(t, err, os.ErrDeadlineExceeded)
	if err == nil {
		return
	}
	match := regexp.MustCompile(`(\d+) bytes unsent`).FindStringSubmatch(err.Error())
	if match == nil || testutil.Must(strconv.Atoi(match[1])) < 1<<20 {
		t.Errorf("the error does not say how much was dropped: %v", err)
	}
}

func TestClosingTheLoopReportsWhatItDrops(t *testing.T) {
	done := make(chan struct{})
	defer close(done)
	address := outsidePeer(t, func(net.Conn) { <-done })
	wantDropped(t, loop.Run(context.Background(), func(task *loop.Task) error {
		return testutil.Must(loopnet.New(task.Loop()).Dial(task, "tcp", address)).Send([]byte(noise))
	}, loop.WithCloseTimeout(20*time.Millisecond)))
}

func TestLingerTimeoutReportsWhatItDrops(t *testing.T) {
	onSomeStreams(t, func(r *rig) {
		a, _ := r.pair()
		r.check(errors.Join(a.Send([]byte(noise[:3<<20])), a.Close()))
		r.sleep(time.Minute)
		wantDropped(r.T, r.theError())
	})
}

func TestBytesThatACrashLosesAreNoError(t *testing.T) {
	w := loopsim.New(1)
	w.Host("server", func(t *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.Listen("tcp", ":1")).OnAccept(func(c *loopnet.Conn) { _ = c.Send([]byte(noise)) })
		return t.Sleep(time.Hour)
	})
	testutil.Check(t, w.Run(func(t *loop.Task, n *loopnet.Network) error {
		err := testutil.Must(n.Dial(t, "tcp", "server:1")).Send([]byte(noise)) // and the end of the world loses these
		defer w.Crash("server")
		return errors.Join(err, t.Sleep(time.Second))
	}))
}
