package loopos_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/looptest"
)

func TestReleasedChildOutlivesTheLoopAndIsReaped(t *testing.T) {
	goAhead, loopClosed, err := os.Pipe()
	testutil.Check(t, err)
	report, childEnd, err := os.Pipe()
	testutil.Check(t, err)
	defer report.Close()
	// It writes more than Lines holds for a loop that takes nothing.
	cmd := shell(`cat; head -c 2000000 /dev/zero && echo survived >&3`)
	cmd.Stdin, cmd.ExtraFiles = goAhead, []*os.File{childEnd}
	looptest.Run(t, func(task *loop.Task) error {
		cmd.Stdout = loopos.Lines(task.Loop(), func([]byte) {})
		testutil.Must(loopos.Start(task.Loop(), cmd)).Release()
		return nil
	})
	for _, f := range []*os.File{goAhead, childEnd, loopClosed} {
		testutil.Check(t, f.Close())
	}
	testutil.Equal(t, string(testutil.Must(io.ReadAll(report))), "survived\n")
	for start := time.Now(); syscall.Kill(cmd.Process.Pid, 0) == nil; time.Sleep(time.Millisecond) { // a zombie takes it
		if time.Since(start) > 20*time.Second {
			t.Fatal("the child has not been reaped")
		}
	}
}

func TestReleasedChildHoldsNoClockAndCanBeStopped(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		cmd := sleeper()
		p := testutil.Must(loopos.Start(task.Loop(), cmd))
		p.Release()
		p.Release()
		testutil.Check(t, task.Sleep(24*time.Hour))
		testutil.Equal(t, p.Ready(), false)
		testutil.Contains(t, p.Stop(task, syscall.SIGTERM, time.Minute), "terminated")
		wantKilledBy(t, cmd, syscall.SIGTERM)
		p.Release()
		return nil
	})
}

func TestReleasedChildOutlivesItsContext(t *testing.T) {
	for name, prepare := range map[string]func(*exec.Cmd){
		"Cancel":    func(*exec.Cmd) {},
		"both":      func(cmd *exec.Cmd) { cmd.WaitDelay = time.Millisecond },
		"WaitDelay": func(cmd *exec.Cmd) { cmd.Cancel, cmd.WaitDelay = nil, time.Millisecond },
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(task *loop.Task) error {
				ctx, cancel := context.WithCancel(t.Context())
				cmd := exec.CommandContext(ctx, "sleep", "0.2")
				prepare(cmd)
				p := testutil.Must(loopos.Start(task.Loop(), cmd))
				p.Release()
				cancel()
				return p.Wait(task)
			})
		})
	}
}

func TestWaitForAReleasedChildIsNoDeadlock(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		p := testutil.Must(loopos.Start(task.Loop(), shell("sleep 0.05; exit 3")))
		p.Release()
		testutil.Contains(t, p.Wait(task), "exit status 3")
		return nil
	})
}
