package main

import (
	"os"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	var log testutil.Events
	clock := loop.NewFakeClock(loop.Autojump(), loop.FreezeWhileBusy())
	looptest.Run(t, func(task *loop.Task) error {
		err := task.Timeout(3*time.Minute, func() error { return supervise(task, []string{"false"}, log.Add) })
		testutil.ErrorIs(t, err, loop.ErrElapsed)
		return nil
	}, loop.WithClock(clock))
	var want []string
	for _, backoff := range []string{"1s", "2s", "4s", "8s", "16s", "32s", "1m0s", "1m0s"} {
		want = append(want, "exit status 1; restarting in "+backoff)
	}
	log.Want(t, want...)
}

func TestHealthyRunResetsTheBackoffAndCancellationStopsTheChild(t *testing.T) {
	const script = `cd "$0"; echo >>runs; case $(($(wc -l <runs))) in 3) echo healthy;; 4) echo last; exec sleep 60;; esac`
	var log testutil.Events
	looptest.Run(t, func(task *loop.Task) error {
		return task.Group(func(g *loop.Group) error {
			return supervise(task, []string{"sh", "-c", script, t.TempDir()}, func(format string, args ...any) {
				log.Add(format, args...)
				switch log[len(log)-1] {
				case `child: "healthy"`:
					task.Loop().Clock().Advance(healthyRun)
				case `child: "last"`:
					g.Cancel()
				}
			})
		})
	})
	log.Want(t,
		"exit status 0; restarting in 1s",
		"exit status 0; restarting in 2s",
		`child: "healthy"`,
		"exit status 0; restarting in 1s",
		`child: "last"`,
		"stopped: signal: terminated")
}

func TestMissingCommandIsAnError(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		testutil.ErrorIs(t, supervise(task, []string{t.TempDir() + "/missing"}, t.Logf), os.ErrNotExist)
		return nil
	})
}
