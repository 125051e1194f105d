package loopos_test

import (
	"bytes"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/looptest"
)

func TestCloseKillsAndReapsChildren(t *testing.T) {
	started, run, flooding := sleeper(), sleeper(), exec.Command("yes")
	looptest.Run(t, func(task *loop.Task) error {
		task.Loop().Go(func(task *loop.Task) error { return loopos.Run(task, run) })
		testutil.Must(loopos.Start(task.Loop(), started)).SetBusy(false)
		startReady(t, task, flooding)
		return nil
	})
	wantKilledBy(t, started, syscall.SIGKILL)
	wantKilledBy(t, run, syscall.SIGKILL)
	if flooding.ProcessState == nil { // it may have met the closed pipe first
		t.Error("the child that floods its output has not been reaped")
	}
}

func TestCloseReapsEvenAfterItsTimeout(t *testing.T) {
	l, cmd := testutil.Must(loop.New(loop.WithCloseTimeout(time.Millisecond))), sleeper()
	p := testutil.Must(loopos.Start(l, cmd))
	l.Go(func(task *loop.Task) error { return task.Shield(func() error { return p.Wait(task) }) })
	_ = l.Close() // it names the task that it had to unwind
	wantKilledBy(t, cmd, syscall.SIGKILL)
}

func TestCleanUpMayRunAChildDuringClose(t *testing.T) {
	cmd := shell("exit 0")
	looptest.Run(t, func(task *loop.Task) error {
		task.Loop().Go(func(task *loop.Task) error {
			_ = task.Sleep(time.Hour)
			return task.Shield(func() error { return loopos.Run(task, cmd) })
		})
		return task.Yield()
	})
	testutil.Equal(t, cmd.ProcessState.ExitCode(), 0)
}

func TestStartOnAClosedLoopFails(t *testing.T) {
	for _, usedBefore := range []bool{false, true} {
		l, cmd := looptest.New(t), sleeper()
		if usedBefore {
			testutil.Must(loopos.Start(l, sleeper()))
		}
		testutil.Check(t, l.Close())
		testutil.ErrorIs(t, testutil.Second(loopos.Start(l, cmd)), loop.ErrClosed)
		testutil.Equal(t, cmd.Process, nil)
	}
}

func TestAnOnCloseHookCanStillUseChildren(t *testing.T) {
	older, left := sleeper(), sleeper()
	ran := false
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) (err error) {
		l := task.Loop()
		var p *loopos.Process
		l.OnClose(func() error {
			l.Go(func(task *loop.Task) error {
				return task.Shield(func() error {
					testutil.Check(t, loopos.Run(task, shell("exit 0")))
					testutil.Check(t, p.Signal(syscall.SIGTERM))
					testutil.Contains(t, p.Wait(task), "terminated")
					ran = true
					return testutil.Second(loopos.Start(l, left))
				})
			})
			return nil
		})
		p, err = loopos.Start(l, older)
		return err
	}, loop.WithCloseTimeout(time.Minute)))
	testutil.Equal(t, ran, true)
	wantKilledBy(t, older, syscall.SIGTERM)
	wantKilledBy(t, left, syscall.SIGKILL)
}

func TestCloseDeliversAllThatAChildHasWritten(t *testing.T) {
	const line = "0123456789abcde"
	var written bytes.Buffer
	l, delivered := looptest.New(t), 0
	full := make(chan struct{})
	noteFull := sync.OnceFunc(func() { close(full) })
	cmd := exec.Command("yes", line)
	cmd.Stdout = io.MultiWriter(&written, writerFunc(func(p []byte) (int, error) {
		if written.Len() > 256<<10 {
			noteFull()
		}
		return len(p), nil
	}), loopos.Lines(l, func([]byte) {
		delivered++
		if delivered == 1 {
			time.Sleep(20 * time.Millisecond) // the child fills the backlog again
		}
	}))
	testutil.Must(loopos.Start(l, cmd))
	<-full
	testutil.Check(t, l.Close())
	testutil.Equal(t, delivered, bytes.Count(written.Bytes(), []byte("\n")))
}
