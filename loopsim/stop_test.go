package loopsim_test

import (
	"context"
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

func TestAJobsPanicFailsTheRunThoughItsHostGoesDownFirst(t *testing.T) {
	for _, killed := range []bool{false, true} {
		for delay := time.Duration(0); delay < 2*time.Millisecond; delay += 50 * time.Microsecond {
			w, ran := loopsim.New(1), false
			w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
				loop.Offload(task.Loop(), func(context.Context) (int, error) {
					ran = true
					panic("broken job")
				})
				if !killed {
					task.Loop().CallLater(delay, task.Loop().Stop)
				}
				return nil
			})
			err := w.Run(func(task *loop.Task, _ *loopnet.Network) error {
				if killed {
					task.Loop().CallLater(delay, func() { w.Kill("server") })
				}
				return task.Sleep(time.Second)
			})
			_, reported := errors.AsType[*loop.PanicError](err)
			testutil.Equal(t, reported, ran)
		}
	}
}
