package loopsim_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// jobHost offloads one job, and notes how far that got.
func jobHost(progress *string) hostFunc {
	return func(task *loop.Task, _ *loopnet.Network) error {
		*progress = "queued"
		result, err := loop.Offload(task.Loop(), func(context.Context) (string, error) {
			*progress = "ran"
			return "delivered", nil
		}).Await(task)
		if err == nil {
			*progress = result
		}
		return err
	}
}

func TestACrashDropsAJobAtEitherStage(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(50) {
		w, progress := loopsim.New(seed), ""
		w.Host("server", jobHost(&progress))
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			sleep(task, 700*time.Microsecond)
			atCrash := progress
			w.Crash("server")
			sleep(task, time.Second)
			testutil.Equal(t, progress, atCrash)
			return nil
		})
		outcomes[progress] = true
	}
	testutil.Equal(t, len(outcomes), 3)
}

func TestAStallHoldsJobsBack(t *testing.T) {
	progress := ""
	w := steadyWorld(jobHost(&progress))
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		w.Stall("server", time.Second)
		sleep(task, time.Second-1)
		testutil.Equal(t, progress, "queued")
		return task.Sleep(2 * ms)
	})
	testutil.Equal(t, progress, "delivered")
}
