package loopsync_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

// A resource is one kind of wait, seen as units that are given and taken.
type resource struct {
	take func(*loop.Task) error
	give func()
}

// eachResource runs test for every kind of wait that stands in line, with no unit to be had.
func eachResource(t *testing.T, test func(*testing.T, *loop.Task, resource)) {
	for name, build := range map[string]func(*loop.Task) resource{
		"Mutex": func(task *loop.Task) resource {
			var m loopsync.Mutex
			testutil.Equal(t, m.Lock(task), nil)
			return resource{m.Lock, m.Unlock}
		},
		"Semaphore": func(*loop.Task) resource {
			s := loopsync.NewSemaphore(0)
			return resource{s.Acquire, s.Release}
		},
		"Chan.Recv": func(*loop.Task) resource {
			c := loopsync.NewChan[int](1)
			return resource{
				func(task *loop.Task) error { return testutil.Second(c.Recv(task)) },
				func() { testutil.Equal(t, c.TrySend(1), nil) },
			}
		},
		"Chan.Send": func(*loop.Task) resource {
			c := loopsync.NewChan[int](1)
			testutil.Equal(t, c.TrySend(1), nil)
			return resource{
				func(task *loop.Task) error { return c.Send(task, 1) },
				func() { testutil.Must(c.TryRecv()) },
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inTask(t, func(task *loop.Task, _ *loop.Loop) { test(t, task, build(task)) })
		})
	}
}

// tryTake takes a unit if one is there.
func (r resource) tryTake(task *loop.Task) bool {
	return task.Timeout(0, func() error { return r.take(task) }) == nil
}

func TestFirstComeFirstServed(t *testing.T) {
	eachResource(t, func(t *testing.T, task *loop.Task, r resource) {
		var events testutil.Events
		var waiters []*loop.Future[struct{}]
		for i := range 5 {
			waiters = append(waiters, task.Loop().Go(func(task *loop.Task) error {
				err := r.take(task)
				if err == nil {
					events.Add("%d", i)
					r.give()
				}
				return err
			}))
		}
		testutil.Check(t, task.Settle())
		waiters[0].Cancel()
		waiters[3].Cancel()
		testutil.Check(t, task.Settle())
		r.give()
		testutil.Check(t, r.take(task)) // no overtaking, though the others have yet to resume
		events.Want(t, "1", "2", "4")
	})
}

func TestUnitThatTiesWithATimeoutIsDelivered(t *testing.T) {
	eachResource(t, func(t *testing.T, task *loop.Task, r resource) {
		for _, unitFirst := range []bool{true, false} {
			give := task.Loop().CallLater(time.Second, r.give)
			testutil.Equal(t, task.Timeout(time.Second, func() error {
				if !unitFirst {
					give.Reset(time.Second)
				}
				testutil.Equal(t, r.take(task), nil)
				return task.Checkpoint() // the cancellation stays set
			}), loop.ErrElapsed)
			testutil.Equal(t, r.tryTake(task), false)
		}
	})
}

func TestUnitThatJustMissesATimeoutIsLeftInPlace(t *testing.T) {
	eachResource(t, func(t *testing.T, task *loop.Task, r resource) {
		l := task.Loop()
		testutil.Equal(t, task.Timeout(time.Second, func() error {
			l.CallLater(time.Second, func() { l.CallSoon(r.give) }) // the same turn, after the task resumes
			return r.take(task)
		}), loop.ErrElapsed)
		testutil.Check(t, task.Settle())
		testutil.Equal(t, r.tryTake(task), true)
		testutil.Equal(t, r.tryTake(task), false)
	})
}

func TestWaitBegunInACancelledScopeTakesNothing(t *testing.T) {
	eachResource(t, func(t *testing.T, task *loop.Task, r resource) {
		r.give()
		testutil.Check(t, task.Group(func(g *loop.Group) error {
			g.Cancel()
			testutil.Equal(t, r.take(task), context.Canceled)
			return nil
		}))
		testutil.Equal(t, r.tryTake(task), true)
	})
}

func TestLoopOfReadyWaitsTimesOutAndLosesNothing(t *testing.T) {
	eachResource(t, func(t *testing.T, task *loop.Task, r resource) {
		taken := 0
		testutil.Equal(t, task.Timeout(0, func() error {
			for ; ; taken++ {
				r.give()
				if err := r.take(task); err != nil {
					return err
				}
			}
		}), loop.ErrElapsed)
		testutil.Equal(t, taken > 100 && taken <= 128, true)
		testutil.Equal(t, r.tryTake(task), true)
	})
}

func TestStrayWakeDoesNotEndAWait(t *testing.T) {
	eachResource(t, func(t *testing.T, task *loop.Task, r resource) {
		l := task.Loop()
		l.CallSoon(task.Waker().Wake)
		l.CallLater(time.Second, r.give)
		testutil.Check(t, r.take(task))
		testutil.Equal(t, l.Clock().Elapsed(), time.Second)
	})
}

func TestUnwoundTaskLeavesTheLine(t *testing.T) {
	s := loopsync.NewSemaphore(0)
	inTask(t, func(_ *loop.Task, l *loop.Loop) {
		l.Go(func(task *loop.Task) error {
			return task.Shield(func() error { return s.Acquire(task) })
		}).OnDone(func(_ struct{}, err error) { testutil.ErrorIs(t, err, loop.ErrClosed) })
	}, loop.WithCloseTimeout(0))
	s.Release()
	testutil.Equal(t, s.TryAcquire(), true)
}
