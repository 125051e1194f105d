//go:build !race

package loop_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

func TestWaitsAllocateNothing(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		ping, pong := loopsync.NewChan[int](0), loopsync.NewChan[int](0)
		l.Go(func(task *loop.Task) (err error) {
			for err == nil {
				if _, err = ping.Recv(task); err == nil {
					err = pong.Send(task, 1)
				}
			}
			return err
		})
		alarm, iv := l.After(longestDuration), l.Interval(time.Second)
		nap := func() error { return task.Sleep(time.Second) }
		for _, c := range []struct {
			name string
			wait func() error
			want error
		}{
			{"sleep", nap, nil},
			{"task switch", task.Yield, nil},
			{"timeout", func() error { return task.Timeout(time.Hour, func() error { return task.Sleep(1) }) }, nil},
			{"timeout that elapses", func() error { return task.Timeout(1, nap) }, loop.ErrElapsed},
			{"shield", func() error { return task.Shield(nap) }, nil},
			{"rendezvous", func() error { return errors.Join(ping.Send(task, 1), testutil.Second(pong.Recv(task))) }, nil},
			{"select and tick", func() error {
				return errors.Join(testutil.Second(task.Select(alarm, iv)), testutil.Second(iv.Tick(task)))
			}, nil},
		} {
			var err error
			if n := testing.AllocsPerRun(200, func() { err = c.wait() }); n != 0 || err != c.want {
				t.Errorf("%s: %v allocations and error %v, want none and %v", c.name, n, err, c.want)
			}
		}
	})
}

func TestStartingAndAwaitingATaskAllocatesOnce(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Equal(t, testing.AllocsPerRun(200, func() {
			testutil.Must(l.Go(func(*loop.Task) error { return nil }).Await(task))
		}), 1)
	})
}
