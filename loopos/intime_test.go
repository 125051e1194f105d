package loopos_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/looptest"
)

func TestChildThatEndedInTimeBeatsItsTimeoutThoughTheLoopWasHeld(t *testing.T) {
	clock := loop.NewFakeClock()
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		l := task.Loop()
		testutil.Check(t, l.Post(func() {
			for deadline := time.Now().Add(10 * time.Second); l.Stats().Backlog == 0 && time.Now().Before(deadline); {
				time.Sleep(time.Millisecond)
			}
			clock.Advance(time.Minute)
		}))
		return task.Timeout(time.Second, func() error { return loopos.Run(task, shell("sleep 0.02")) })
	}, loop.WithClock(clock)))
}

func TestTimeoutEndsAChildThatKeepsPrintingOnAutojump(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		cmd := shell("exec yes")
		cmd.Stdout = loopos.Lines(task.Loop(), func([]byte) {})
		start := time.Now()
		testutil.Equal(t, task.Timeout(50*time.Millisecond, func() error { return loopos.Run(task, cmd) }), loop.ErrElapsed)
		if took := time.Since(start); took < 50*time.Millisecond || took > 8*time.Second {
			t.Errorf("the timeout took %v of real time", took)
		}
		return nil
	})
}
