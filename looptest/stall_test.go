package looptest_test

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func endlessJob(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

// A spinner has itself called again and again at one instant.
type spinner struct{ requeue func(func()) }

func (s spinner) spin() { s.requeue(s.spin) }

// A rearmer is a repeating timer that makes itself due again at once.
type rearmer struct{ timer *loop.Timer }

func (r *rearmer) start(l *loop.Loop) { r.timer = l.CallEvery(time.Second, loop.Burst, r.rearm) }
func (r *rearmer) rearm()             { r.timer.Reset(0) }

func TestStallNamesItsCause(t *testing.T) {
	t.Setenv("TICKLOOP_STALL", "100ms")
	for name, c := range map[string]struct {
		cause func(*loop.Loop)
		want  string
	}{
		"job":        {func(l *loop.Loop) { loop.Offload(l, endlessJob) }, "endlessJob"},
		"hold":       {func(l *loop.Loop) { l.Hold("forgotten") }, `hold "forgotten"`},
		"check":      {func(l *loop.Loop) { l.AddBusyCheck("always", func() bool { return true }) }, `busy check "always"`},
		"keep-alive": {func(l *loop.Loop) { l.KeepAlive("signals") }, `keep-alive "signals"`},
		"timer":      {func(l *loop.Loop) { spinner{func(fn func()) { l.CallLater(0, fn) }}.spin() }, "spinner.spin"},
		"CallEvery":  {func(l *loop.Loop) { new(rearmer).start(l) }, "(*rearmer).rearm"},
		"CallSoon":   {func(l *loop.Loop) { spinner{l.CallSoon}.spin() }, "spinner.spin"},
		"Post":       {func(l *loop.Loop) { spinner{func(fn func()) { _ = l.Post(fn) }}.spin() }, "spinner.spin"},
	} {
		t.Run(name, func(t *testing.T) {
			text := failuresOf(t, func(task *loop.Task) error {
				c.cause(task.Loop())
				return waitForNobody(task)
			})
			testutil.Contains(t, text, "stalled: no progress in 100ms", c.want)
		})
	}
}

func TestRunFailsEvenIfTheLoopNeverComesBack(t *testing.T) {
	t.Setenv("TICKLOOP_STALL", "100ms")
	stderr := os.Stderr
	os.Stderr = testutil.Must(os.CreateTemp(t.TempDir(), ""))
	release := make(chan struct{})
	text := failuresOf(t, func(*loop.Task) error {
		<-release
		return nil
	})
	close(release)
	os.Stderr, stderr = stderr, os.Stderr
	testutil.Check(t, stderr.Close())
	testutil.Contains(t, text, "the loop is stuck", "[chan receive", "stall_test.go")
	testutil.Contains(t, string(testutil.Must(os.ReadFile(stderr.Name()))), "the loop is stuck")
}

func TestStallStopsALoopFromNew(t *testing.T) {
	t.Setenv("TICKLOOP_STALL", "50ms")
	text := testutil.Failures(t, func(tb testing.TB) {
		l := looptest.New(tb)
		l.Hold("forgotten")
		testutil.Check(tb, l.Run(tb.Context()))
	})
	testutil.Contains(t, text, "stalled", "forgotten")
}

func TestProgressAndRestAreNoStall(t *testing.T) {
	const limit = 300 * time.Millisecond
	t.Setenv("TICKLOOP_STALL", limit.String())
	looptest.New(t) // never run
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		looptest.Run(t, func(task *loop.Task) error { return task.Sleep(2 * limit) }, loop.WithClock(nil))
	})
	looptest.Run(t, func(task *loop.Task) (err error) {
		for start := time.Now(); err == nil && time.Since(start) < 2*limit; {
			err = task.Sleep(time.Second)
		}
		return err
	}, loop.WithClock(loop.NewFakeClock(loop.Autojump(), loop.Grace(time.Millisecond))))
}

func TestStallLimitCanBeOffButNotMalformed(t *testing.T) {
	hold := func(task *loop.Task) error {
		defer task.Loop().Hold("short")()
		return task.Sleep(10 * time.Millisecond)
	}
	t.Setenv("TICKLOOP_STALL", "0")
	looptest.Run(t, hold)
	t.Setenv("TICKLOOP_STALL", "soon")
	testutil.Contains(t, failuresOf(t, hold), "TICKLOOP_STALL", `"soon"`)
}
