package loopos_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/looptest"
)

const ignoresTerm = "trap '' TERM; echo ready; exec sleep 60"

func TestShortChildBeatsTimeoutUnderAutojump(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		return task.Timeout(5*time.Second, func() error { return loopos.Run(task, shell("sleep 0.05")) })
	})
}

func TestEveryWaitGetsTheExitStatus(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		p := testutil.Must(loopos.Start(task.Loop(), shell("exit 3")))
		other := loop.Spawn(task.Loop(), func(task *loop.Task) (int, error) { return 0, p.Wait(task) })
		for _, err := range []error{p.Wait(task), p.Wait(task), testutil.Second(other.Await(task))} {
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok || exit.ExitCode() != 3 {
				t.Errorf("got %v, want exit status 3", err)
			}
		}
		testutil.ErrorIs(t, p.Signal(syscall.SIGTERM), os.ErrProcessDone)
		testutil.Contains(t, p.Stop(task, syscall.SIGTERM, time.Hour), "exit status 3")
		return nil
	})
}

func TestFailedStartLeavesNothing(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		before := testutil.OpenDescriptors()
		cmd, out := exec.Command(t.TempDir()+"/missing"), new(strings.Builder)
		cmd.Stdin, cmd.Stdout = strings.NewReader("x"), out
		testutil.ErrorIs(t, loopos.Run(task, cmd), os.ErrNotExist)
		testutil.Equal(t, testutil.OpenDescriptors(), before)
		testutil.Equal(t, cmd.Stdout == out, true)
		return task.Sleep(time.Hour)
	})
}

func TestCancelledWaitLeavesTheChildRunning(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		cmd := sleeper()
		p := testutil.Must(loopos.Start(task.Loop(), cmd))
		testutil.ErrorIs(t, task.Timeout(10*time.Millisecond, func() error { return p.Wait(task) }), loop.ErrElapsed)
		testutil.Check(t, p.Signal(syscall.SIGTERM))
		testutil.Contains(t, p.Wait(task), "terminated")
		return nil
	})
}

func TestCancelledRunKillsAndReaps(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		cmd := sleeper()
		testutil.ErrorIs(t, task.Timeout(10*time.Millisecond, func() error { return loopos.Run(task, cmd) }), loop.ErrElapsed)
		wantKilledBy(t, cmd, syscall.SIGKILL)
		return nil
	})
}

func TestRunInACancelledScopeStartsNothing(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		return task.Group(func(g *loop.Group) error {
			g.Cancel()
			cmd := sleeper()
			testutil.ErrorIs(t, loopos.Run(task, cmd), context.Canceled)
			testutil.Equal(t, cmd.Process, nil)
			return nil
		})
	})
}

func TestWaitAfterSelectSucceedsThoughCancelled(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		p := testutil.Must(loopos.Start(task.Loop(), shell("exit 0")))
		return task.Group(func(g *loop.Group) error {
			testutil.Equal(t, testutil.Must(task.Select(task.Loop().After(time.Hour), p)), 1)
			g.Cancel()
			testutil.Check(t, p.Wait(task))
			testutil.ErrorIs(t, p.Wait(task), context.Canceled)
			return nil
		})
	})
}

func TestSetBusy(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		l := task.Loop()
		p := testutil.Must(loopos.Start(l, sleeper()))
		p.SetBusy(false)
		testutil.Check(t, task.Sleep(24*time.Hour))
		testutil.Equal(t, p.Ready(), false)

		p.SetBusy(true)
		start := time.Now()
		testutil.Check(t, task.Sleep(30*time.Millisecond))
		if took := time.Since(start); took < 30*time.Millisecond {
			t.Errorf("a sleep of 30ms beside a busy child took %v of real time", took)
		}

		testutil.Contains(t, p.Stop(task, os.Kill, time.Hour), "killed")
		p.SetBusy(true) // too late to hold anything
		return task.Sleep(24 * time.Hour)
	})
}

func TestWaitingForAnIdleChildIsNoDeadlock(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		p := testutil.Must(loopos.Start(task.Loop(), shell("sleep 0.05")))
		p.SetBusy(false)
		return p.Wait(task)
	})
}

func TestStopLetsTheChildCleanUpWithoutAJump(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		p := startReady(t, task, shell("trap 'sleep 0.05; exit 0' TERM; echo ready; while :; do sleep 0.01; done"))
		p.SetBusy(false)
		return task.Timeout(time.Hour, func() error { return p.Stop(task, syscall.SIGTERM, time.Minute) })
	})
}

func TestStopKillsAfterARealGraceOnEveryClock(t *testing.T) {
	const grace = 50 * time.Millisecond
	for name, clock := range map[string]*loop.FakeClock{
		"real":     nil,
		"manual":   loop.NewFakeClock(),
		"autojump": loop.NewFakeClock(loop.Autojump()),
		"frozen":   loop.NewFakeClock(loop.Autojump(), loop.FreezeWhileBusy()),
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(task *loop.Task) error {
				cmd := shell(ignoresTerm)
				p := startReady(t, task, cmd)
				p.SetBusy(false)
				start := time.Now()
				testutil.Contains(t, p.Stop(task, syscall.SIGTERM, grace), "killed")
				if took := time.Since(start); took < grace {
					t.Errorf("killed after %v, with a grace of %v", took, grace)
				}
				return nil
			}, loop.WithClock(clock))
		})
	}
}

func TestCancelledStopKillsAndReaps(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		cmd := shell(ignoresTerm)
		p := startReady(t, task, cmd)
		err := task.Timeout(10*time.Millisecond, func() error { return p.Stop(task, syscall.SIGTERM, 1<<63-1) })
		testutil.ErrorIs(t, err, loop.ErrElapsed)
		wantKilledBy(t, cmd, syscall.SIGKILL)
		return nil
	})
}

func TestNilProcessIsNeverReady(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		var none *loopos.Process
		testutil.Equal(t, testutil.Must(task.Select(none, task.Loop().After(time.Hour))), 1)
		return nil
	})
}

func TestStopKillsAfterItsGraceInABubble(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		cmd := shell(ignoresTerm)
		testutil.Contains(t, startReady(t, task, cmd).Stop(task, syscall.SIGTERM, 20*time.Millisecond), "killed")
		wantKilledBy(t, cmd, syscall.SIGKILL)
		return nil
	})
}
