package loop_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestStatsShowAnOverloadWhileItLasts(t *testing.T) {
	for name, schedule := range map[string]func(*rig, func()){
		"posted": (*rig).post,
		"timer":  func(r *rig, fn func()) { r.CallLater(0, fn) },
	} {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t)
			r.CallLater(time.Second, doNothing)
			schedule(r, func() {
				r.Clock().Advance(1500 * time.Millisecond)
				s := r.Stats()
				r.log.Add("%v %v", s.TimerLag, s.MaxTimerLag)
			})
			r.once("500ms 500ms")
		})
	}
	r := fakeRig(t)
	r.post(func() { r.log.Add("%d", r.Stats().Backlog) })
	for range 1000 {
		r.post(doNothing)
	}
	r.once("1000")
	testutil.Equal(t, r.Stats().Backlog, 0)
}

func TestLagCountsFromWhenATimerWasSet(t *testing.T) {
	r := fakeRig(t)
	for range 2 {
		r.Clock().Advance(2 * time.Hour)
		r.CallAt(r.Now().Add(-time.Hour), doNothing)
		r.Clock().Advance(time.Second)
		r.CallAt(r.Now().Add(-time.Minute), doNothing)
		r.once()
		testutil.Equal(t, r.Stats().MaxTimerLag, time.Second)
	}
	r.CallLater(time.Second, doNothing)
	r.Clock().Advance(time.Minute)
	r.CallAt(r.Now().Add(-time.Hour), doNothing) // hides no other timer's lag
	r.once()
	testutil.Equal(t, r.Stats().MaxTimerLag, 59*time.Second)
}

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
	s := r.Stats()
	s.Busy, s.Idle = 0, 0 // real time
	testutil.Equal(t, s, loop.Stats{
		Turns: 2, Jumps: 2, TimerLag: time.Second, MaxTimerLag: 2 * time.Second,
		Tasks: 1, Timers: 2, Watches: 1, Backlog: 1, Jobs: 1,
	})
}
