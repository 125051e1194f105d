package loop_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestStatsCountWhatTheLoopHolds(t *testing.T) {
	r := fakeRig(t)
	testutil.Equal(t, r.Stats(), loop.Stats{})
	r.Go(func(task *loop.Task) error { return task.Sleep(time.Hour) })
	r.CallLater(time.Second, doNothing)
	r.CallLater(5*time.Second, doNothing)
	r.CallLater(time.Hour, doNothing)
	r.socket(doNothing)
	defer busyMakers["job"](r)()
	for range 2 {
		r.Clock().Advance(3 * time.Second)
		r.once()
	}
	r.post(doNothing)
	testutil.Equal(t, r.Stats(), loop.Stats{
		Turns: 2, Jumps: 2, TimerLag: time.Second, MaxTimerLag: 2 * time.Second,
		Tasks: 1, Timers: 2, Watches: 1, Backlog: 1, Jobs: 1,
	})
}
