package loopnet_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

// closesIdleAfter waits for the idle timeout, which must come from least to most after now.
func (r *rig) closesIdleAfter(closed *loop.Future[struct{}], least, most time.Duration) {
	r.Helper()
	start := r.loop.Now()
	testutil.ErrorIs(r, r.await(closed), loopnet.ErrIdle)
	if got := r.loop.Since(start); got < least || got > most {
		r.Errorf("closed after %v, want %v to %v", got, least, most)
	}
}

func TestSteadyDownloadIsNotIdle(t *testing.T) {
	// At this pace the sender gets no event within the timeout.
	download := func(r *rig, pace time.Duration, size int) {
		for name, send := range map[string]func(*loopnet.Conn){
			"Send": func(c *loopnet.Conn) { r.send(c, noise[:size]) },
			"Write": func(c *loopnet.Conn) {
				r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(c, noise[:size])) }).
					OnDone(func(struct{}, error) {}) // OnClose gets the same error
			},
		} {
			a, b := r.pair()
			b.SetIdleTimeout(time.Second)
			send(b)
			closed := r.closeOf(b)
			const part = 32 << 10
			for at := 0; at < size/2; at += part {
				r.sleep(pace)
				r.expect(a, noise[at:at+part])
				if closed.Ready() {
					r.Fatalf("%s: closed after %d bytes: %v", name, at, r.await(closed))
				}
			}
			r.closesIdleAfter(closed, 0, 1200*time.Millisecond) // now that the peer has stopped
		}
	}
	for _, tr := range []transport{tcp, tlsTCP} {
		onKernel(t, tr, func(r *rig) { download(r, 50*time.Millisecond, flood) })
		inWorld(t, tr, func(r *rig) { download(r, 300*time.Millisecond, 2<<20) })
		inWorld(t, tr, func(r *rig) { download(r, 300*time.Millisecond, 1<<20-64<<10) }) // it fits in the socket
	}
	onBoth(t, streams[1], func(r *rig) { download(r, 300*time.Millisecond, 2<<20) })
}

func TestPausedUploadIsNotIdle(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		taken := 0
		b.OnData(func(data []byte) int {
			taken += len(data)
			return len(data)
		})
		b.SetIdleTimeout(time.Minute)
		b.PauseReading()
		closed := r.closeOf(b)
		r.send(a, overflowUnix)
		r.sleep(time.Hour)
		b.ResumeReading()
		r.closesIdleAfter(closed, time.Minute, time.Minute+time.Second)
		testutil.Equal(r, taken, len(overflowUnix))
	})
}

func TestUploadThatATaskIsSlowToReadIsNotIdle(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		b.SetIdleTimeout(time.Minute)
		r.send(a, overflowUnix)
		r.expect(b, noise[:1])
		r.sleep(time.Hour)
		r.expect(b, overflowUnix[1:])
		r.closesIdleAfter(r.closeOf(b), time.Minute, time.Minute)
	})
}

func TestPeerThatNeverReadsIsIdleDuringAPause(t *testing.T) {
	onStreams(t, func(r *rig) {
		_, b := r.pair()
		b.SetIdleTimeout(time.Minute)
		b.PauseReading()
		r.sleep(time.Hour)
		r.send(b, overflow)
		r.closesIdleAfter(r.closeOf(b), time.Minute, 2*time.Minute)
	})
}

func TestInputThatReadHasYetToReturnSuspendsTheIdleTimeout(t *testing.T) {
	onStreams(t, func(r *rig) {
		for _, c := range []struct {
			text string
			eof  bool
		}{{"x", false}, {noise[:20<<10], true}, {"", true}} {
			a, b := r.pair()
			testutil.Must(io.WriteString(b, "the input is for tasks"))
			b.SetIdleTimeout(time.Minute)
			r.send(a, c.text)
			if c.eof {
				r.check(a.CloseWrite())
			}
			r.sleep(time.Hour)
			r.expect(b, c.text)
			if c.eof {
				r.sleep(time.Hour)
				r.expectAll(b, "")
			}
			r.closesIdleAfter(r.closeOf(b), time.Minute, time.Minute)
		}
	})
}

func TestSlowTaskOnASmallUnixStreamIsNotIdle(t *testing.T) {
	onKernel(t, streams[1], func(r *rig) {
		a, b := r.pair()
		r.check(testutil.Must(a.SyscallConn()).Control(func(fd uintptr) {
			r.check(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 4096))
		}))
		b.SetIdleTimeout(time.Minute)
		r.send(a, noise[:100_000])
		r.expect(b, noise[:1])
		r.sleep(time.Hour)
		r.expect(b, noise[1:100_000])
	})
}

func TestSessionTicketThatNobodyHasReadIsNoInput(t *testing.T) {
	cfg := serverTLS.Clone()
	cfg.ClientAuth = tls.RequestClientCert // so that the ticket follows the handshake
	onBoth(t, tlsTCP, func(r *rig) {
		client := clientTLS.Clone()
		client.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		c := r.dial(r.listen(loopnet.WithTLS(cfg)), loopnet.WithTLS(client))
		testutil.Must(io.WriteString(c, "a task that only writes"))
		r.rest()
		c.SetIdleTimeout(time.Minute)
		r.closesIdleAfter(r.closeOf(c), time.Minute, 70*time.Second)
	})
}

func TestIdleTimeoutResumesWhenOnDataTakesOver(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		b.SetIdleTimeout(time.Minute)
		r.send(a, "xy")
		r.expect(b, "x")
		r.sleep(time.Hour)
		collect(b)
		r.closesIdleAfter(r.closeOf(b), time.Minute, time.Minute)
	})
}

func TestUnreadInputDoesNotSaveAPeerThatHasStoppedReading(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.send(a, "xy")
		r.expect(b, "x")
		b.SetIdleTimeout(time.Minute)
		r.send(b, overflow)
		r.closesIdleAfter(r.closeOf(b), time.Minute, 2*time.Minute)
	})
}

func TestProxyKeepsASourceThatHasEndedWhileItsClientIsSlow(t *testing.T) {
	onRelay(t, func(x *relay) {
		x.send(x.dst, overflow)
		x.src.SetIdleTimeout(time.Minute)
		x.sendAll(noise[:20<<10])
		done := x.run(x.src)
		x.sleep(time.Hour)
		x.expectAll(x.out, overflow+noise[:20<<10])
		x.check(x.await(done))
	})
}

func TestLastFlightThatCameInTimeBeatsTheHandshakeTimeout(t *testing.T) {
	clock := loop.NewFakeClock(loop.Autojump(), loop.Grace(0))
	looptest.Run(t, func(task *loop.Task) error {
		r := newRig(t, task, tlsUnix)
		ln := r.listen(loopnet.WithHandshakeTimeout(time.Second))
		r.send(r.dial(ln), "x") // the server has yet to read the client's last flight
		clock.Advance(time.Minute)
		r.rest()
		testutil.Equal(r, len(r.errors), 0)
		r.expect(testutil.Must(ln.AcceptConn()), "x")
		return nil
	}, loop.WithClock(clock))
}

func TestPausedDatagramConnectionIsNotIdle(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		pc := r.bind()
		c := testutil.Must(r.net.Dial(r.task, "udp", pc.LocalAddr().String()))
		got, closed := collect(c), r.closeOf(c)
		c.SetIdleTimeout(time.Minute)
		c.PauseReading()
		r.check(pc.SendTo([]byte("kept"), c.LocalAddr()))
		r.sleep(time.Hour)
		c.ResumeReading()
		r.closesIdleAfter(closed, time.Minute, time.Minute)
		testutil.Equal(r, got.String(), "kept")
	})
}

func TestSlowReaderOfAPipeIsNotIdle(t *testing.T) {
	if testutil.Kernel != "linux" && testutil.Kernel != "darwin" {
		t.Skip("this system does not tell a writer how much a pipe holds")
	}
	out, in, err := os.Pipe()
	testutil.Check(t, err)
	defer out.Close()
	defer in.Close()
	onKernel(t, tcp, func(r *rig) {
		c := testutil.Must(r.net.FileConn(in))
		c.SetIdleTimeout(time.Minute)
		r.send(c, overflowUnix)
		for at := range 10 {
			r.sleep(40 * time.Second)
			r.expect(out, noise[at:at+1])
		}
		r.closesIdleAfter(r.closeOf(c), time.Minute, time.Minute+5*time.Second)
	})
}

func TestInputThatCameInTimeWinsAfterTheLoopWasHeld(t *testing.T) {
	const timeout = 50 * time.Millisecond
	waits := map[string]func(*loop.Task, *loopnet.Conn) error{
		"idle timeout": func(_ *loop.Task, c *loopnet.Conn) error {
			c.SetIdleTimeout(timeout)
			return readError(c)
		},
		"deadline": func(t *loop.Task, c *loopnet.Conn) error {
			return errors.Join(c.SetReadDeadline(t.Loop().Now().Add(timeout)), readError(c))
		},
		"deadline and Select": func(t *loop.Task, c *loopnet.Conn) error {
			return errors.Join(c.SetReadDeadline(t.Loop().Now().Add(timeout)), testutil.Second(t.Select(c)), readError(c))
		},
	}
	for _, tr := range streams {
		testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
			r := newRig(t, task, tr)
			dialled, served := r.clients(r.listen(), len(waits))
			results := map[string]*loop.Future[struct{}]{}
			for name, wait := range waits {
				c := served[len(results)]
				results[name] = r.start(func(t *loop.Task) error { return wait(t, c) })
			}
			sending := r.start(func(*loop.Task) error { // in the same turn as the waits begin
				for _, c := range dialled {
					testutil.Must(io.WriteString(c, "x"))
				}
				time.Sleep(2 * timeout)
				return nil
			})
			for name, result := range results {
				if err := r.await(result); err != nil {
					t.Errorf("%s, %s: %v", tr.name, name, err)
				}
			}
			return r.await(sending)
		}))
	}
}
