package loopsync_test

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

func TestSemaphoreCountsPermits(t *testing.T) {
	s := loopsync.NewSemaphore(2)
	s.Release()
	for _, want := range []bool{true, true, true, false} {
		testutil.Equal(t, s.TryAcquire(), want)
	}
	testutil.Panics(t, "negative", func() { loopsync.NewSemaphore(-1) })
}

func TestTryAcquireOvertakesNobody(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		s := loopsync.NewSemaphore(0)
		waiter := l.Go(s.Acquire)
		testutil.Check(t, task.Settle())
		s.Release()
		testutil.Equal(t, s.TryAcquire(), false)
		testutil.Must(waiter.Await(task))
	})
}
