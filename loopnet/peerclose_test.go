package loopnet_test

import (
	"io"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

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
