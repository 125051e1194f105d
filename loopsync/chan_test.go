package loopsync_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

func sending(c *loopsync.Chan[int], v int) func(*loop.Task) error {
	return func(task *loop.Task) error { return c.Send(task, v) }
}

func TestChanKeepsOrderAtEveryCapacity(t *testing.T) {
	for _, capacity := range []int{0, 1, 3, math.MaxInt} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			c := loopsync.NewChan[int](capacity)
			for i := range 10 {
				l.Go(sending(c, i))
			}
			testutil.Check(t, task.Settle())
			testutil.Equal(t, c.Len(), min(capacity, 10))
			for i := range 10 {
				testutil.Equal(t, testutil.Must(c.Recv(task)), i)
			}
			testutil.Equal(t, testutil.Second(c.TryRecv()), loopsync.ErrWouldBlock)
		})
	}
	testutil.Panics(t, "negative", func() { loopsync.NewChan[int](-1) })
}

func TestRendezvousNeedsTheOtherSide(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		c := loopsync.NewChan[int](0)
		testutil.Equal(t, c.TrySend(1), loopsync.ErrWouldBlock)
		testutil.Equal(t, task.Timeout(time.Second, func() error { return c.Send(task, 2) }), loop.ErrElapsed)
		testutil.Equal(t, testutil.Second(c.TryRecv()), loopsync.ErrWouldBlock)

		l.CallSoon(func() { testutil.Equal(t, c.TrySend(3), nil) })
		testutil.Equal(t, testutil.Must(c.Recv(task)), 3)
		l.CallSoon(func() { testutil.Equal(t, testutil.Must(c.TryRecv()), 4) })
		testutil.Check(t, c.Send(task, 4))
	})
}

func TestCancelledSendSucceedsIfItsItemWasTaken(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		c := loopsync.NewChan[int](0)
		sender := l.Go(sending(c, 1))
		testutil.Check(t, task.Settle())
		sender.Cancel()
		testutil.Equal(t, testutil.Must(c.TryRecv()), 1)
		testutil.Must(sender.Await(task))
	})
}

func TestClosedChanDrainsAndRefusesSenders(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		c := loopsync.NewChan[int](1)
		testutil.Check(t, c.TrySend(1))
		l.CallSoon(c.Close)
		testutil.Equal(t, c.Send(task, 2), loopsync.ErrClosed)
		c.Close()
		testutil.Equal(t, testutil.Must(c.Recv(task)), 1)
		testutil.Equal(t, c.Send(task, 3), loopsync.ErrClosed)
		testutil.Equal(t, c.TrySend(4), loopsync.ErrClosed)
		testutil.Equal(t, testutil.Second(c.Recv(task)), loopsync.ErrClosed)
		testutil.Equal(t, testutil.Second(c.TryRecv()), loopsync.ErrClosed)
	})
}

func TestCloseEndsReceiversAndSelects(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		c := loopsync.NewChan[int](0)
		served, unserved := loop.Spawn(l, c.Recv), loop.Spawn(l, c.Recv)
		l.CallLater(time.Second, func() {
			testutil.Equal(t, c.TrySend(1), nil)
			c.Close()
		})
		testutil.Must(task.Select(c))
		testutil.Equal(t, testutil.Must(served.Await(task)), 1)
		testutil.Equal(t, testutil.Second(unserved.Await(task)), loopsync.ErrClosed)
	})
}

func TestOneItemGoesToOneOfTwoSelects(t *testing.T) {
	for capacity := range 2 {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			c := loopsync.NewChan[int](capacity)
			var events testutil.Events
			for i := range 2 {
				l.Go(func(task *loop.Task) error {
					testutil.Must(task.Select(c))
					events.Add("%d got %d", i, testutil.Must(c.Recv(task)))
					return nil
				})
			}
			testutil.Check(t, errors.Join(task.Settle(), c.Send(task, 7), task.Settle()))
			events.Want(t, "0 got 7")
			testutil.Check(t, errors.Join(c.Send(task, 8), task.Settle()))
			events.Want(t, "1 got 8")
		})
	}
}

func TestSelectWaivesCancellationForRecvButNotForSend(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		c := loopsync.NewChan[int](3)
		testutil.Check(t, errors.Join(c.TrySend(1), c.TrySend(2)))
		afterSelect := func(test func()) {
			testutil.Check(t, task.Group(func(g *loop.Group) error {
				testutil.Must(task.Select(c))
				g.Cancel()
				test()
				return nil
			}))
		}
		afterSelect(func() { testutil.Equal(t, c.Send(task, 3), context.Canceled) })
		afterSelect(func() {
			testutil.Equal(t, testutil.Must(c.Recv(task)), 1)
			testutil.Equal(t, testutil.Second(c.Recv(task)), context.Canceled)
		})
		testutil.Equal(t, c.Len(), 1)
	})
}
