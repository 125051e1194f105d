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

func TestCallbackSideAllocations(t *testing.T) {
	for _, r := range []*rig{newRig(t), fakeRig(t, loop.Autojump(), loop.Grace(0))} {
		for i := range 1000 {
			r.CallLater(time.Hour+time.Duration(i), doNothing)
		}
		tm := r.CallLater(time.Hour, doNothing)
		_, send := r.socket(doNothing)
		turn := func() { testutil.Check(t, r.RunOnce()) }
		for _, c := range []struct {
			name  string
			most  float64
			steps []func()
		}{
			{"Reset later", 0, []func(){func() { tm.Reset(time.Hour) }}},
			{"Reset earlier", 0, []func(){func() { tm.Reset(2 * time.Hour) }, func() { tm.Reset(time.Minute) }}},
			{"CallLater and Cancel", 1, []func(){func() { r.CallLater(time.Minute, doNothing).Cancel() }}},
			{"a wait for a timer", 0, []func(){func() { tm.Reset(20 * time.Microsecond) }, turn}},
			{"CallSoon", 0, []func(){func() { r.CallSoon(doNothing) }, turn}},
			{"Post", 0, []func(){func() { r.post(doNothing) }, turn}},
			{"an I/O event", 0, []func(){send, turn}},
		} {
			got := testing.AllocsPerRun(500, func() {
				for _, step := range c.steps {
					step()
				}
			})
			if got > c.most {
				t.Errorf("%s: %v allocations, want at most %v", c.name, got, c.most)
			}
		}
	}
}

func TestWaitsAllocateNothing(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		ping, pong := loopsync.NewChan[int](0), loopsync.NewChan[int](0)
		l.Go(func(task *loop.Task) (err error) {
			for err == nil {
				_, err = ping.Recv(task)
				if err == nil {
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
