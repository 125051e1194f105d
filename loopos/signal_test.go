package loopos_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

func raise(t *testing.T, sig syscall.Signal) {
	t.Helper()
	testutil.Check(t, syscall.Kill(os.Getpid(), sig))
}

// await returns an event that is set when want is among the signals that arrive.
func await(l *loop.Loop, want os.Signal, sigs ...os.Signal) *loopsync.Event {
	arrived := new(loopsync.Event)
	loopos.Notify(l, func(sig os.Signal) {
		if sig == want {
			arrived.Set()
		}
	}, sigs...)
	return arrived
}

func TestWaitingForASignalIsNoDeadlockAndHoldsNoClock(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		arrived := await(task.Loop(), syscall.SIGUSR1, syscall.SIGUSR1)
		testutil.Check(t, task.Sleep(24*time.Hour))
		time.AfterFunc(20*time.Millisecond, func() { raise(t, syscall.SIGUSR1) })
		return arrived.Wait(task)
	})
}

func TestFloodOfOneSignalLosesNoOther(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		arrived := await(task.Loop(), syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGUSR2)
		testutil.Check(t, task.Loop().Post(func() {})) // fills the backlog
		for range 1000 {
			raise(t, syscall.SIGWINCH)
		}
		raise(t, syscall.SIGUSR2)
		return arrived.Wait(task)
	}, loop.WithPostLimit(1))
}

func TestNotifyWithoutAListTakesAnySignal(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		arrived := await(task.Loop(), syscall.SIGHUP)
		raise(t, syscall.SIGHUP)
		return arrived.Wait(task)
	})
}

func TestStoppedHandlerHearsNothingAndOthersGoOn(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		l := task.Loop()
		stop := loopos.Notify(l, func(os.Signal) { t.Error("called after stop") }, syscall.SIGUSR1)
		arrived := await(l, syscall.SIGUSR1, syscall.SIGUSR1)
		raise(t, syscall.SIGUSR1)
		time.Sleep(10 * time.Millisecond) // lets it reach the loop's inbox
		stop()
		stop()
		testutil.Check(t, arrived.Wait(task))
		arrived.Clear()
		raise(t, syscall.SIGUSR1)
		return arrived.Wait(task)
	})
}

func TestStopEndsTheKeepAlive(t *testing.T) {
	l := looptest.New(t)
	loopos.Notify(l, func(os.Signal) {}, syscall.SIGUSR1)()
	testutil.ErrorIs(t, l.RunTask(t.Context(), new(loopsync.Event).Wait), loop.ErrDeadlock)
}

func TestDefaultActionIsBackAfterTheLastHandler(t *testing.T) {
	const variable = "LOOPOS_TEST_ENDING"
	if ending := os.Getenv(variable); ending != "" {
		l := looptest.New(t)
		if ending == "closed before" {
			testutil.Check(t, l.Close())
		}
		switch stop := loopos.Notify(l, func(os.Signal) {}, syscall.SIGTERM); ending {
		case "stop":
			stop()
		case "close":
			testutil.Check(t, l.Close())
		}
		raise(t, syscall.SIGTERM)
		time.Sleep(5 * time.Second)
		return
	}
	for _, ending := range []string{"stop", "close", "closed before"} {
		cmd := testutil.Child(t, "^"+t.Name()+"$", variable+"="+ending)
		testutil.Contains(t, cmd.Run(), "signal: terminated")
	}
}
