package loop_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

const usageSpan = 20 * time.Millisecond

func TestBusyIncludesTheTurnInProgress(t *testing.T) {
	r := fakeRig(t)
	r.CallSoon(func() {
		time.Sleep(usageSpan)
		if s := r.Stats(); s.Busy < usageSpan || s.Idle != 0 {
			t.Errorf("busy for %v and idle for %v, after %v in a callback", s.Busy, s.Idle, usageSpan)
		}
	})
	r.once()
}

func TestIdleIncludesTheSleepInProgress(t *testing.T) {
	for name, prepare := range map[string]func(*rig){
		"with nothing to wait for": func(*rig) {},
		"for a timer":              func(r *rig) { r.CallLater(time.Hour, doNothing) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			prepare(r)
			go func() {
				defer r.Stop()
				for !r.Asleep() || r.Stats().Idle == 0 {
					time.Sleep(time.Millisecond)
				}
				before := r.Stats()
				time.Sleep(usageSpan)
				if s := r.Stats(); s.Idle-before.Idle < usageSpan || s.Busy != before.Busy {
					t.Errorf("went from %+v to %+v in %v of sleep", before, s, usageSpan)
				}
			}()
			r.untilStop()
		})
	}
}

func TestOnlyTimeInRunCountsAsBusyOrIdle(t *testing.T) {
	r := newRig(t)
	time.Sleep(usageSpan)
	start := time.Now()
	r.span(usageSpan)
	ran := time.Since(start)
	time.Sleep(usageSpan)
	if s := r.Stats(); s.Busy+s.Idle < usageSpan || s.Busy+s.Idle > ran {
		t.Errorf("busy for %v and idle for %v, in a run of %v", s.Busy, s.Idle, ran)
	}
}

func TestPollThatCannotSleepIsBusy(t *testing.T) {
	r := newRig(t)
	r.socket(doNothing)
	testutil.Check(t, r.RunTask(t.Context(), func(task *loop.Task) error {
		for range 100 {
			testutil.Check(t, task.Yield())
		}
		return nil
	}))
	testutil.Equal(t, r.Stats().Idle, 0)
}

func TestLoopThatAlwaysFindsInputIsBusy(t *testing.T) {
	r := newRig(t)
	var send func()
	rounds := 0
	_, send = r.socket(func() {
		rounds++
		if rounds < 100 {
			send()
		} else {
			r.Stop()
		}
	})
	send()
	r.untilStop()
	testutil.Equal(t, r.Stats().Idle, 0)
}

func TestWorldIsNeitherBusyNorIdle(t *testing.T) {
	testutil.Check(t, loopsim.New(1).Run(func(task *loop.Task, _ *loopnet.Network) error {
		err := task.Sleep(time.Second)
		s := task.Loop().Stats()
		testutil.Equal(t, s.Busy+s.Idle, 0)
		return err
	}))
}
