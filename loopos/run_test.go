package loopos_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

const cleansUp = "trap 'sleep 0.05; echo cleaned; exit 0' TERM; echo ready; while :; do sleep 0.01; done"

// terminable returns a command whose Cancel sends SIGTERM.
func terminable(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// runAndCancel runs the command that build makes, and cancels the task at its first line.
// It returns the last line, the real time that Run took from then on, and Run's error.
func runAndCancel(t *testing.T, build func(*loop.Task) *exec.Cmd) (last string, took time.Duration, err error) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		return task.Group(func(g *loop.Group) error {
			var cancelled time.Time
			cmd := build(task)
			cmd.Stdout = loopos.Lines(task.Loop(), func(line []byte) {
				last = string(line)
				if cancelled.IsZero() {
					cancelled = time.Now()
					g.Cancel()
				}
			})
			err = loopos.Run(task, cmd)
			took = time.Since(cancelled)
			return nil
		})
	})
	return last, took, err
}

func TestCancelledRunCallsCancelOnceAndLetsTheChildFinish(t *testing.T) {
	for name, contextOf := range map[string]func(*loop.Task) context.Context{
		"unrelated context": func(*loop.Task) context.Context { return context.Background() },
		"task's context":    (*loop.Task).Context,
	} {
		for _, waitDelay := range []time.Duration{0, time.Minute} {
			t.Run(name, func(t *testing.T) {
				var calls atomic.Int32
				last, _, err := runAndCancel(t, func(task *loop.Task) *exec.Cmd {
					cmd := terminable(contextOf(task), cleansUp)
					terminate := cmd.Cancel
					cmd.WaitDelay, cmd.Cancel = waitDelay, func() error {
						calls.Add(1)
						return terminate()
					}
					return cmd
				})
				testutil.ErrorIs(t, err, context.Canceled)
				testutil.Equal(t, last, "cleaned")
				testutil.Equal(t, calls.Load(), 1)
			})
		}
	}
}

func TestCancelledRunKillsAfterWaitDelay(t *testing.T) {
	const delay = 40 * time.Millisecond
	errCancel := errors.New("cannot cancel")
	for name, c := range map[string]struct {
		cancel func() error
		want   error
	}{
		"Cancel is ignored": {func() error { return nil }, context.Canceled},
		"Cancel fails":      {func() error { return errCancel }, errCancel},
		"Cancel is nil":     {nil, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := terminable(t.Context(), ignoresTerm)
			cmd.Cancel, cmd.WaitDelay = c.cancel, delay
			_, took, err := runAndCancel(t, func(*loop.Task) *exec.Cmd { return cmd })
			testutil.ErrorIs(t, err, context.Canceled)
			testutil.ErrorIs(t, err, c.want)
			wantKilledBy(t, cmd, syscall.SIGKILL)
			if took < delay {
				t.Errorf("killed after %v, with a WaitDelay of %v", took, delay)
			}
		})
	}
}

func TestCancelledRunKillsAtOnceByDefault(t *testing.T) {
	for _, cmd := range []*exec.Cmd{shell(ignoresTerm), exec.CommandContext(t.Context(), "sh", "-c", ignoresTerm)} {
		cmd.WaitDelay = time.Hour
		_, _, err := runAndCancel(t, func(*loop.Task) *exec.Cmd { return cmd })
		testutil.ErrorIs(t, err, context.Canceled)
		wantKilledBy(t, cmd, syscall.SIGKILL)
	}
}

func TestRunReturnsTheExitStatusIfCancelFindsTheChildDone(t *testing.T) {
	cmd := terminable(t.Context(), cleansUp)
	terminate := cmd.Cancel
	cmd.Cancel = func() error { return errors.Join(terminate(), os.ErrProcessDone) }
	_, _, err := runAndCancel(t, func(*loop.Task) *exec.Cmd { return cmd })
	testutil.Check(t, err)
}

func TestCloseLetsARunningCommandUseItsCancel(t *testing.T) {
	cmd := terminable(t.Context(), cleansUp)
	looptest.Run(t, func(task *loop.Task) error {
		var ready loopsync.Event
		cmd.Stdout = loopos.Lines(task.Loop(), func([]byte) { ready.Set() })
		task.Loop().Go(func(task *loop.Task) error { return loopos.Run(task, cmd) })
		return ready.Wait(task)
	})
	testutil.Equal(t, cmd.ProcessState.ExitCode(), 0)
}

func TestAChildThatItsTasksContextEndsWithinTheTurnIsACancellation(t *testing.T) {
	for name, call := range map[string]func(*loop.Task, *exec.Cmd) error{
		"Run": loopos.Run,
		"Wait": func(task *loop.Task, cmd *exec.Cmd) error {
			return testutil.Must(loopos.Start(task.Loop(), cmd)).Wait(task)
		},
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(task *loop.Task) error {
				var err error
				running := task.Loop().Go(func(task *loop.Task) error {
					err = call(task, terminable(task.Context(), "exec sleep 60"))
					return nil
				})
				// The task resumes in the turn after this callback, and so after the exit has been seen.
				task.Loop().CallLater(time.Millisecond, func() {
					task.Loop().CallSoon(func() {
						running.Cancel()
						time.Sleep(50 * time.Millisecond)
					})
				})
				testutil.Must(running.Await(task))
				testutil.Equal(t, err, context.Canceled)
				return nil
			})
		})
	}
}
