package loopsync_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

func recvWithin(task *loop.Task, d time.Duration, ch <-chan int) (v int, err error) {
	err = task.Timeout(d, func() error {
		v, err = loopsync.Recv(task, ch)
		return err
	})
	return v, err
}

func TestRecvFromAnotherGoroutineIsNoDeadlock(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		ch := make(chan int)
		go func() {
			defer close(ch)
			for i := range 3 {
				time.Sleep(time.Millisecond)
				ch <- i
			}
			time.Sleep(time.Millisecond)
		}()
		for i := range 3 {
			testutil.Equal(t, testutil.Must(loopsync.Recv(task, ch)), i)
		}
		for range 2 {
			testutil.Equal(t, testutil.Second(loopsync.Recv(task, ch)), loopsync.ErrClosed)
		}
	})
}

func TestRecvServesTasksInTheOrderTheyCame(t *testing.T) {
	for _, capacity := range []int{0, 8} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			ch := make(chan int, capacity)
			var log testutil.Events
			receive := func(name string, patience time.Duration) {
				l.Go(func(task *loop.Task) error {
					v, err := recvWithin(task, patience, ch)
					log.Add("%s %d %v", name, v, err)
					return nil
				})
			}
			for range 50 {
				receive("gone", time.Millisecond)
				receive("a", time.Hour)
				receive("gone", time.Millisecond)
				receive("b", time.Hour)
				receive("c", time.Hour)
				testutil.Check(t, task.Sleep(time.Second))
				receive("late", time.Hour)
				for i := range 3 {
					ch <- i
				}
				testutil.Check(t, task.Sleep(time.Second))
				ch <- 3
				testutil.Check(t, task.Sleep(time.Second))
				log.Want(t, "gone 0 deadline has elapsed", "gone 0 deadline has elapsed",
					"a 0 <nil>", "b 1 <nil>", "c 2 <nil>", "late 3 <nil>")
			}
		})
	}
}

func TestRecvDoesNotOvertakeTasksThatJustBeganToWait(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		ch := make(chan int, 8)
		recv := func(task *loop.Task) (int, error) { return loopsync.Recv(task, ch) }
		for range 50 {
			waiting := []*loop.Future[int]{loop.Spawn(l, recv), loop.Spawn(l, recv), loop.Spawn(l, recv)}
			testutil.Check(t, task.Yield())
			for i := range 4 {
				ch <- i
			}
			testutil.Equal(t, testutil.Must(recv(task)), 3)
			for i, f := range waiting {
				testutil.Equal(t, testutil.Must(f.Await(task)), i)
			}
		}
	})
}

func TestClosingAChannelEndsEveryRecv(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		ch := make(chan int)
		recv := func(task *loop.Task) (int, error) { return loopsync.Recv(task, ch) }
		other := loop.Spawn(l, recv)
		l.CallLater(time.Second, func() { close(ch) })
		testutil.Equal(t, testutil.Second(recv(task)), loopsync.ErrClosed)
		testutil.Equal(t, testutil.Second(other.Await(task)), loopsync.ErrClosed)
	})
}

func TestCancelledRecvTakesNothing(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		ch := make(chan int, 1)
		testutil.Equal(t, testutil.Second(recvWithin(task, time.Hour, ch)), loop.ErrElapsed)
		testutil.Equal(t, testutil.Second(recvWithin(task, time.Hour, nil)), loop.ErrElapsed)
		ch <- 1
		cancelled := loop.Spawn(l, func(task *loop.Task) (int, error) { return loopsync.Recv(task, ch) })
		cancelled.Cancel()
		testutil.Equal(t, testutil.Second(cancelled.Await(task)), context.Canceled)
		testutil.Equal(t, testutil.Must(recvWithin(task, 0, ch)), 1)
	})
}

func TestClockNeverJumpsPastAValueThatWasSent(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		ch := make(chan int, 1)
		for i := range 200 {
			start := l.Now()
			l.CallLater(time.Second, func() { ch <- i })
			testutil.Equal(t, testutil.Must(recvWithin(task, time.Hour, ch)), i)
			testutil.Equal(t, l.Since(start), time.Second)
		}
	})
}

func TestValueThatTiesWithATimeoutIsDelivered(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		ch := make(chan int, 1)
		for i := range 200 {
			send := l.CallLater(time.Second, func() { ch <- i })
			if i%2 == 0 {
				l.CallSoon(func() { send.Reset(time.Second) }) // now it fires after the timeout
			}
			testutil.Equal(t, testutil.Must(recvWithin(task, time.Second, ch)), i)
		}
	})
}

func TestRecvRacingItsTimeoutLosesNothing(t *testing.T) {
	const items = 1000
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		ch := make(chan int)
		go func() {
			for i := range items {
				ch <- i
			}
		}()
		for next := 0; next < items; {
			if v, err := recvWithin(task, time.Duration(next%3)*time.Microsecond, ch); err != loop.ErrElapsed {
				testutil.Check(t, err)
				testutil.Equal(t, v, next)
				next++
			}
		}
	}, loop.WithClock(nil))
}

func TestRecvWakesItsTaskPastAFullBacklog(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		ch := make(chan int)
		l.CallSoon(func() {
			testutil.Equal(t, l.Post(func() {}), nil)
			ch <- 1
		})
		testutil.Equal(t, testutil.Must(loopsync.Recv(task, ch)), 1)
	}, loop.WithPostLimit(1))
}

func TestFinishedRecvNoLongerHidesADeadlock(t *testing.T) {
	testutil.ErrorIs(t, looptest.New(t).RunTask(t.Context(), func(task *loop.Task) error {
		testutil.Equal(t, testutil.Second(recvWithin(task, time.Second, nil)), loop.ErrElapsed)
		return task.Park()
	}), loop.ErrDeadlock)
}

func TestUnwindingEndsRecvsGoroutine(t *testing.T) {
	ch := make(chan int)
	inTask(t, func(_ *loop.Task, l *loop.Loop) {
		l.Go(func(task *loop.Task) error {
			return task.Shield(func() error { return testutil.Second(loopsync.Recv(task, ch)) })
		}).OnDone(func(_ struct{}, err error) { testutil.ErrorIs(t, err, loop.ErrClosed) })
	}, loop.WithCloseTimeout(time.Millisecond))
	select {
	case ch <- 1:
		t.Error("something is still receiving")
	default:
	}
}
