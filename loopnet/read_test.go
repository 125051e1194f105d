package loopnet_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestStandardReadersWork(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.check(json.NewEncoder(a).Encode([]int{1, 2}))
		testutil.Equal(r, testutil.Must(bufio.NewReader(b).ReadString('\n')), "[1,2]\n")
		testutil.Equal(r, a.RemoteAddr().String(), b.LocalAddr().String())
		testutil.Equal(r, testutil.Must(b.Read(nil)), 0)
		r.check(a.Close())
		testutil.Equal(r, readError(b), io.EOF)
		testutil.Equal(r, readError(b), io.EOF)
	})
}

func TestBlockingCallsNeedATask(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		ln, pc := r.listen(), r.bind()
		c := r.dial(ln)
		r.loop.CallSoon(func() {
			_, _, err := pc.ReadFrom(nil)
			for _, err := range []error{err, readError(c), testutil.Second(c.Write(nil)), testutil.Second(ln.Accept()),
				testutil.Second(pc.WriteTo(nil, pc.LocalAddr()))} {
				r.events.Add("%t", err == loopnet.ErrNoTask)
			}
		})
		r.rest()
		r.events.Want(r, "true", "true", "true", "true", "true")
	})
}

func TestInterruptedReadLeavesTheConnectionUsable(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		start := r.loop.Now()
		testutil.Equal(r, r.task.Timeout(time.Minute, func() error { return readError(b) }), loop.ErrElapsed)

		r.check(b.SetReadDeadline(r.loop.Now().Add(time.Minute)))
		err := readError(b)
		testutil.ErrorIs(r, err, os.ErrDeadlineExceeded)
		testutil.Equal(r, err.(*net.OpError).Timeout(), true)
		testutil.Equal(r, r.loop.Since(start), 2*time.Minute)

		r.send(a, "late")
		r.rest()
		testutil.ErrorIs(r, readError(b), os.ErrDeadlineExceeded)
		r.check(b.SetDeadline(time.Time{}))
		r.expect(b, "late")
	})
}

func TestPastDeadlineInterruptsEvenIfCleared(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		reading := r.start(func(*loop.Task) error { return readError(b) })
		r.rest()
		start := r.loop.Now()
		r.check(b.SetReadDeadline(time.Unix(1, 0)))
		r.check(b.SetReadDeadline(time.Time{}))
		testutil.ErrorIs(r, r.await(reading), os.ErrDeadlineExceeded)
		testutil.Equal(r, r.loop.Since(start), 0)
		r.send(a, "ok")
		r.expect(b, "ok")
	})
}

func TestDeadlineMovesWhileAReadWaits(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		_, b := r.pair()
		start := r.loop.Now()
		r.check(b.SetReadDeadline(start.Add(2 * time.Second)))
		r.loop.CallLater(time.Second, func() { r.check(b.SetReadDeadline(start.Add(time.Hour))) })
		testutil.ErrorIs(r, readError(b), os.ErrDeadlineExceeded)
		testutil.Equal(r, r.loop.Since(start), time.Hour)
	})
}

func TestDeadlineFromTheRealClockCountsFromNow(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		_, b := r.pair()
		start := r.loop.Now()
		r.check(b.SetReadDeadline(time.Now().Add(time.Hour)))
		testutil.ErrorIs(r, readError(b), os.ErrDeadlineExceeded)
		if got := r.loop.Since(start); got > time.Hour || got < time.Hour-10*time.Second || got%time.Millisecond != 0 {
			t.Errorf("waited %v, want an hour in whole milliseconds", got)
		}
	})
}

func TestInputThatTiesWithATimeoutIsNotLost(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		for _, sendFirst := range []bool{true, false} {
			write := func(t *loop.Task) error {
				return errors.Join(t.Sleep(time.Second), testutil.Second(a.Write([]byte("x"))))
			}
			r.loop.Go(write)
			if sendFirst {
				r.check(r.task.Settle())
			}
			if err := r.task.Timeout(time.Second, func() error { return readError(b) }); err != nil {
				testutil.Equal(r, err, loop.ErrElapsed)
				r.expect(b, "x")
			}
		}
		r.check(a.Close())
		r.expectAll(b, "")
	})
}

func TestReadInACancelledScopeDoesNothing(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		a, b := r.pair()
		r.send(a, "kept")
		r.rest()
		r.check(r.task.Group(func(g *loop.Group) error {
			g.Cancel()
			testutil.Equal(r, readError(b), context.Canceled)
			testutil.Equal(r, testutil.Second(b.Write([]byte("no"))), context.Canceled)
			return nil
		}))
		r.expect(b, "kept")
		r.check(b.Close())
		r.expectAll(a, "")
	})
}

func TestReadsThatAlwaysSucceedStillTimeOut(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		a, b := r.pair()
		r.send(a, noise[:10000])
		r.rest()
		reads := 0
		testutil.Equal(r, r.task.Timeout(0, func() (err error) {
			for ; err == nil; reads++ {
				err = readError(b)
			}
			return err
		}), loop.ErrElapsed)
		if reads > 1000 {
			r.Errorf("%d reads went by", reads)
		}
	})
}

func TestSelectOnConnections(t *testing.T) {
	onStreams(t, func(r *rig) {
		_, quiet := r.pair()
		a, b := r.pair()
		testutil.Equal(r, testutil.Must(r.task.Select(quiet, b, r.loop.After(time.Second))), 2)
		r.loop.CallLater(time.Second, func() { r.send(a, "x") })
		r.check(r.task.Group(func(g *loop.Group) error {
			testutil.Equal(r, testutil.Must(r.task.Select(quiet, b)), 1)
			g.Cancel()
			return readError(b)
		}))
		testutil.Equal(r, b.Ready(), false)
		r.check(a.Close())
		testutil.Equal(r, testutil.Must(r.task.Select(quiet, b)), 1)
		testutil.Equal(r, readError(b), io.EOF)
	})
}

func TestUnreadInputDoesNotSpinTheLoop(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.send(a, "1")
		r.expect(b, "1")
		r.send(a, "2")
		turns := r.loop.Stats().Turns
		r.sleep(time.Hour)
		if spent := r.loop.Stats().Turns - turns; spent > 100 {
			r.Errorf("%d turns", spent)
		}
		r.expect(b, "2")
	})
}

func TestResetReachesAReader(t *testing.T) {
	for _, tr := range []transport{tcp, tlsTCP} {
		onBoth(t, tr, func(r *rig) {
			a, b := r.pair()
			r.loop.CallLater(time.Second, a.Abort)
			err := readError(b)
			testutil.ErrorIs(r, err, syscall.ECONNRESET)
			testutil.Equal(r, err.(*net.OpError).Op, "read")
			testutil.Equal(r, err.(*net.OpError).Net, "tcp")
			testutil.ErrorIs(r, testutil.Second(b.Write([]byte("x"))), syscall.EPIPE)
		})
	}
}

func TestReadBesideOnDataPanics(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		_, b := r.pair()
		echo(b)
		testutil.Panics(t, "OnData", func() { _ = readError(b) })
	})
}

func TestAskingReadyDoesNotKeepTheEOFFromOnClose(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		closed := r.closeOf(b)
		testutil.Equal(r, b.Ready(), false)
		r.check(a.Close())
		r.check(r.await(closed))
	})
}

// The reader resumes before the loop has polled again.
func TestInterruptedReadTakesInputThatNoEventHasAnnounced(t *testing.T) {
	onKernel(t, transport{network: "unix"}, func(r *rig) {
		a, b := r.pair()
		reading := r.start(func(*loop.Task) error { return readError(b) })
		r.rest()
		r.check(b.SetReadDeadline(time.Unix(1, 0)))
		testutil.Must(io.WriteString(a, "x"))
		r.check(r.await(reading))
	})
}

func TestDeadlineThatPassedFailsAReadEvenIfMovedBeforeItResumes(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		_, b := r.pair()
		start := r.loop.Now()
		r.check(b.SetReadDeadline(start.Add(time.Second)))
		r.loop.CallLater(time.Second, func() { r.check(b.SetReadDeadline(start.Add(time.Hour))) })
		testutil.ErrorIs(r, readError(b), os.ErrDeadlineExceeded)
		testutil.Equal(r, r.loop.Since(start), time.Second)
	})
}

func TestNilConnIsNeverReady(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		var none *loopnet.Conn
		testutil.Equal(r, testutil.Must(r.task.Select(none, r.loop.After(time.Second))), 1)
	})
}
