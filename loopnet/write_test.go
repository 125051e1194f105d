package loopnet_test

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestLargeWriteTakesNoTimeout(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.loop.Go(func(*loop.Task) error { return errors.Join(testutil.Second(io.WriteString(a, noise)), a.Close()) })
		r.check(b.SetReadDeadline(r.loop.Now().Add(time.Minute)))
		r.expectAll(b, noise)
	})
}

func TestInterruptedWriteCountsWhatItSent(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.check(a.SetWriteDeadline(r.loop.Now().Add(time.Minute)))
		n, err := io.WriteString(a, noise)
		testutil.ErrorIs(r, err, os.ErrDeadlineExceeded)
		r.check(a.SetWriteDeadline(time.Time{}))
		r.loop.Go(func(*loop.Task) error { return errors.Join(testutil.Second(io.WriteString(a, "end")), a.Close()) })
		r.expectAll(b, noise[:n]+"end")
	})
}

func TestWritesAndSendsKeepTheirOrder(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		first, second := noise, strings.Repeat("2", 1<<20)
		r.send(a, "sent,")
		r.loop.Go(func(*loop.Task) error { return testutil.Second(io.WriteString(a, first)) })
		r.loop.Go(func(*loop.Task) error { return errors.Join(testutil.Second(io.WriteString(a, second)), a.Close()) })
		r.expectAll(b, "sent,"+first+second)
	})
}

func TestSendDoesNotLandInsideAWrite(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.loop.Go(func(*loop.Task) error { return errors.Join(testutil.Second(io.WriteString(a, noise)), a.Close()) })
		r.rest()
		r.send(a, "after")
		r.expectAll(b, noise+"after")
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
