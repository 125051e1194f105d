package loopsim_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopsync"
)

// signalled runs script, a second after "a" has begun to run main.
func signalled(t *testing.T, main func(*loop.Task) error, script func(w *loopsim.World, sleep func(time.Duration))) {
	t.Helper()
	w := loopsim.New(1)
	w.Host("a", func(task *loop.Task, _ *loopnet.Network) error { return main(task) })
	testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		sleep := func(d time.Duration) { testutil.Check(t, task.Sleep(d)) }
		sleep(time.Second)
		script(w, sleep)
		return nil
	}))
}

func TestSignalReachesNotifyAfterAStall(t *testing.T) {
	var events testutil.Events
	signalled(t, func(task *loop.Task) error {
		l, start := task.Loop(), task.Loop().Now()
		loopos.Notify(l, func(sig os.Signal) { events.Add("%v at %v", sig, l.Since(start)) })
		return nil
	}, func(w *loopsim.World, sleep func(time.Duration)) {
		w.Signal("a", syscall.SIGHUP)
		sleep(time.Second)
		w.Stall("a", time.Second)
		w.Signal("a", syscall.SIGTERM)
		w.Signal("a", syscall.SIGSTOP)
		sleep(time.Minute)
		events.Want(t, "hangup at 1s", "terminated at 3s")
		testutil.Equal(t, w.Up("a"), true) // its main had returned before
		w.Signal("a", os.Kill)
		testutil.Equal(t, w.Up("a"), false)
		w.Signal("a", syscall.SIGTERM)
		testutil.Panics(t, "must stay up", func() { w.Signal("client", syscall.SIGTERM) })
	})
	events.Want(t)
}

func TestSignalWithNoSubscriber(t *testing.T) {
	for sig, survives := range map[os.Signal]bool{syscall.SIGTERM: false, os.Interrupt: false, syscall.SIGHUP: false, syscall.SIGUSR1: true} {
		signalled(t, func(task *loop.Task) error {
			stop := loopos.Notify(task.Loop(), func(os.Signal) { t.Error("called after stop") }, sig)
			stop()
			return nil
		}, func(w *loopsim.World, sleep func(time.Duration)) {
			w.Stall("a", time.Second)
			w.Signal("a", sig)
			testutil.Equal(t, w.Up("a"), survives)
			sleep(time.Minute)
		})
	}
}

func TestReturnOfMainStopsAHostThatWasAskedToExit(t *testing.T) {
	for sig, stops := range map[os.Signal]bool{syscall.SIGTERM: true, os.Interrupt: true, syscall.SIGHUP: false} {
		closed := false
		signalled(t, func(task *loop.Task) error {
			var quit loopsync.Event
			loopos.Notify(task.Loop(), func(os.Signal) { quit.Set() }, sig)
			task.Loop().OnClose(func() error {
				closed = true
				return nil
			})
			testutil.Check(t, quit.Wait(task))
			return task.Sleep(2 * time.Second)
		}, func(w *loopsim.World, sleep func(time.Duration)) {
			w.Signal("a", sig)
			sleep(time.Second)
			testutil.Equal(t, w.Up("a"), true)
			sleep(time.Minute)
			testutil.Equal(t, w.Up("a"), !stops)
			testutil.Equal(t, closed, stops)
		})
	}
}

func TestHostsDoNotHearRealSignals(t *testing.T) {
	signalled(t, func(task *loop.Task) error {
		loopos.Notify(task.Loop(), func(sig os.Signal) { t.Errorf("heard %v", sig) }, syscall.SIGWINCH)
		return nil
	}, func(_ *loopsim.World, sleep func(time.Duration)) {
		testutil.Check(t, syscall.Kill(os.Getpid(), syscall.SIGWINCH))
		time.Sleep(20 * time.Millisecond)
		sleep(time.Second)
	})
}

func TestReportSaysThatASignalCameBeforeNotify(t *testing.T) {
	w := loopsim.New(1)
	w.Host("a", func(task *loop.Task, _ *loopnet.Network) error {
		loopos.Notify(task.Loop(), func(os.Signal) {}, syscall.SIGHUP)
		return nil
	})
	err := w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		w.Restart("a")
		w.Signal("a", syscall.SIGHUP)
		return task.Park() // a deadlock's error has the report
	})
	testutil.ErrorIs(t, err, loop.ErrDeadlock)
	testutil.Contains(t, err.Error(), "SIGHUP killed the process", "stays down until Restart")
}
