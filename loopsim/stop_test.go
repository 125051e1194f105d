package loopsim_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestAStoppedHostsOwnTimeoutFailsTheRun(t *testing.T) {
	for _, failure := range []error{
		loop.ErrElapsed,
		fmt.Errorf("saving: %w", os.ErrDeadlineExceeded),
		fmt.Errorf("saving: %w", errors.Join(errors.New("no space"), loopnet.ErrIdle)),
	} {
		w := loopsim.New(1)
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			task.Loop().OnClose(func() error { return failure })
			task.Loop().Stop()
			return nil
		})
		testutil.ErrorIs(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Second) }), failure)
	}
}
