package loopsim_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func shielded(task *loop.Task, body func()) {
	_ = task.Shield(func() error {
		body()
		return nil
	})
}

func TestKillLosesNothingAndSyncsNothing(t *testing.T) {
	wantOutcomes(t, 40, func(seed uint64) string {
		w, boots := loopsim.New(seed), 0
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			boots++
			if boots > 1 {
				return nil
			}
			return testutil.Second(durableFile(t, task, []byte("o")).Write([]byte("n")))
		})
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			sleep(task, time.Second)
			w.Kill("server")
			w.Restart("server")
			w.Kill("server")
			w.Kill("server")
			testutil.Equal(t, tree(w.Disk("server")), "f=n")
			w.Crash("server")
			return nil
		})
		return tree(w.Disk("server"))
	}, "f=o", "f=n")
}

func TestPeersHearOfAKill(t *testing.T) {
	w := steadyWorld(serve(func(task *loop.Task, c *loopnet.Conn) error {
		defer fmt.Fprint(c, "deferred")
		testutil.Must(fmt.Fprint(c, "sent"))
		return task.Park()
	}))
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		c := dial(task, n)
		sleep(task, latency+ms)
		w.Kill("server")
		start := elapsed(task)
		testutil.Equal(t, string(testutil.Must(io.ReadAll(c))), "sent")
		testutil.Equal(t, elapsed(task)-start, latency)
		testutil.ErrorIs(t, testutil.Second(n.Dial(task, "tcp", "server:7")), syscall.ECONNREFUSED)

		w.Crash("server")
		testutil.ErrorIs(t, testutil.Second(n.Dial(task, "tcp", "server:7")), syscall.ETIMEDOUT)
		w.Restart("server")
		return readByte(dial(task, n))
	})
}

func TestADeadProcessReachesNoDisk(t *testing.T) {
	for name, end := range map[string]func(*loopsim.World, string){"Crash": (*loopsim.World).Crash, "Kill": (*loopsim.World).Kill} {
		var events testutil.Events
		w := loopsim.New(1)
		w.SetDiskLatency(100*ms, 100*ms)
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			f := durableFile(t, task, []byte("o"))
			defer shielded(task, func() {
				events.Add("up %t, write fails %t, remove fails %t", w.Up("server"), testutil.Second(f.Write([]byte("n"))) != nil, loopfs.Remove(task, "f") != nil)
			})
			w.SetDiskLatency(time.Hour, time.Hour)
			task.Loop().Go(func(*loop.Task) error { return testutil.Second(f.Write([]byte("queued"))) })
			events.Add("sync fails %t", f.Sync() != nil)
			return nil
		})
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			sleep(task, time.Second)
			testutil.Equal(t, w.Up("server"), true)
			end(w, "server")
			events.Want(t, "sync fails true", "up false, write fails true, remove fails true")
			return task.Sleep(2 * time.Hour)
		})
		testutil.Equal(t, name+tree(w.Disk("server")), name+"f=o")
		testutil.Equal(t, w.Up("client"), false)
	}
}

func TestStopLetsDeferredCallsOut(t *testing.T) {
	var server *loop.Loop
	var events testutil.Events
	w := steadyWorld(serve(func(task *loop.Task, c *loopnet.Conn) error {
		server = task.Loop()
		f := testutil.Must(loopfs.Create(task, "f"))
		server.Go(func(task *loop.Task) error {
			defer events.Add("unwound")
			return task.Shield(func() error { return task.Sleep(time.Hour) })
		})
		defer shielded(task, func() {
			for range 2000 { // more calls than a closing loop has turns
				testutil.Check(t, f.Sync())
			}
			testutil.Must(fmt.Fprint(f, "saved"))
			testutil.Must(fmt.Fprint(c, "bye"))
			events.Add("saved at %v", elapsed(task))
		})
		server.CallLater(time.Second, func() { server.Go(func(*loop.Task) error { return f.Sync() }) })
		return task.Park()
	}))
	w.SetDiskLatency(time.Minute, time.Minute)
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		c := dial(task, n)
		sleep(task, 2*time.Second-elapsed(task))
		server.Stop()
		task.Loop().Stop()
		testutil.Equal(t, string(testutil.Must(io.ReadAll(c))), "bye")
		testutil.Equal(t, elapsed(task), 2*time.Second+latency)
		events.Want(t, "saved at 2s", "unwound")
		testutil.Equal(t, w.Up("server"), false)
		testutil.Equal(t, tree(w.Disk("server")), "f=saved")
		testutil.ErrorIs(t, testutil.Second(n.Dial(task, "tcp", "server:7")), syscall.ECONNREFUSED)
		w.Restart("server")
		return dial(task, n).Close()
	})
}

func TestStopLetsALongFlushFinish(t *testing.T) {
	const records = 2000 // each takes turns of its own
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		f := testutil.Must(loopfs.Create(task, "f"))
		defer shielded(task, func() {
			for range records {
				testutil.Must(f.Write([]byte("x")))
				testutil.Check(t, task.Yield())
			}
		})
		task.Loop().Stop()
		return task.Park()
	})
	run(t, w, sleepFor(time.Second))
	testutil.Equal(t, testutil.Must(fs.Stat(w.Disk("server"), "f")).Size(), records)
}

func TestAHostStopsItselfWhenItsTurnEnds(t *testing.T) {
	var events testutil.Events
	w := steadyWorld(serve(func(task *loop.Task, c *loopnet.Conn) error {
		l := task.Loop()
		l.OnClose(func() error { events.Add("closed"); return nil })
		l.CallLater(1, events.Func("timer"))
		l.Stop()
		events.Add("turn goes on")
		return c.Send(make([]byte, 2<<20)) // more than can leave at once, which is no failure
	}))
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		dial(task, n)
		return task.Sleep(time.Second)
	})
	events.Want(t, "turn goes on", "closed")
}

func TestAnErrorWhileStoppingFailsTheRun(t *testing.T) {
	broken := errors.New("broken")
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		task.Loop().OnClose(func() error { return broken })
		task.Loop().Stop()
		return nil
	})
	testutil.ErrorIs(t, w.Run(sleepFor(time.Second)), broken)
}

func TestAHostExitsOnlyOnTheWorldsDiskFaults(t *testing.T) {
	for name, test := range map[string]struct {
		raise func(l *loop.Loop, fault error) error
		exits bool
	}{
		"main's error":    {func(_ *loop.Loop, fault error) error { return fmt.Errorf("saving: %w", fault) }, true},
		"nobody's error":  {func(l *loop.Loop, fault error) error { l.Report(errors.Join(io.EOF, fault)); return nil }, true},
		"a panic":         {func(_ *loop.Loop, fault error) error { panic(fault) }, false},
		"the bare number": {func(_ *loop.Loop, fault error) error { return fmt.Errorf("saving: %w", errors.Unwrap(fault)) }, true},
		"a new PathError": {func(_ *loop.Loop, fault error) error { return &fs.PathError{Op: "save", Err: errors.Unwrap(fault)} }, true},
		"only its text":   {func(_ *loop.Loop, fault error) error { return errors.New(fault.Error()) }, false},
		"another number":  {func(_ *loop.Loop, fault error) error { return fmt.Errorf("%s: %w", fault.Error(), syscall.ENOSPC) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
				return test.raise(task.Loop(), loopfs.WriteFile(task, "f", []byte("x"), 0o644))
			})
			w.SetDiskErrors("server", 1)
			err := w.Run(func(task *loop.Task, n *loopnet.Network) error {
				if task.Sleep(time.Second) == nil {
					testutil.Equal(t, w.Up("server"), false)
				}
				return nil
			})
			if test.exits {
				testutil.Check(t, err)
			} else {
				testutil.Contains(t, err, syscall.EIO.Error())
			}
		})
	}
}

func TestADeadProcessLogsNoHandlerErrors(t *testing.T) {
	var logged strings.Builder
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	w := steadyWorld(serve(func(task *loop.Task, _ *loopnet.Conn) error {
		if task.Sleep(time.Minute) != nil {
			return errors.New("after the crash")
		}
		return errors.New("before the crash")
	}))
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		dial(task, n)
		sleep(task, 30*time.Second)
		dial(task, n)
		sleep(task, 45*time.Second)
		w.Crash("server")
		return nil
	})
	if got := logged.String(); !strings.Contains(got, "before the crash") || strings.Contains(got, "after the crash") {
		t.Errorf("want only the error from before the crash, got:\n%s", got)
	}
}

func TestAnEIOThatTheDiskDidNotGiveThisProcessFailsTheRun(t *testing.T) {
	boots := 0
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		boots++
		if boots == 1 {
			return loopfs.SyncDir(task, ".")
		}
		return &fs.PathError{Op: "sync", Path: ".", Err: syscall.EIO}
	})
	w.SetDiskErrors("server", 1)
	err := w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		sleep(task, time.Second)
		w.Restart("server")
		return task.Sleep(time.Second)
	})
	testutil.ErrorIs(t, err, syscall.EIO)
	testutil.Equal(t, boots, 2)
}

var worldEpoch = loop.NewFakeClock().Now()

func worldTime(w *loopsim.World) time.Duration { return w.Now().Sub(worldEpoch) }

func TestAClockRateAppliesToTimersAndOutlivesARestart(t *testing.T) {
	var got testutil.Events
	w := loopsim.New(1)
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		note := func(what string) { got.Add("%s at %v, by its own clock %v", what, worldTime(w), elapsed(task)) }
		note("boot")
		task.Loop().CallLater(10*time.Second, func() { note("timer") })
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		sleep(task, 2*time.Second)
		w.SetClockRate("server", 2)
		sleep(task, 8*time.Second)
		w.Restart("server")
		sleep(task, time.Second)
		w.SetClockRate("server", 0.5)
		return task.Sleep(time.Minute)
	})
	got.Want(t, "boot at 0s, by its own clock 0s", "timer at 6s, by its own clock 10s",
		"boot at 10s, by its own clock 18s", "timer at 27s, by its own clock 28s")
}

func TestATimerIsExactAtAnyClockRate(t *testing.T) {
	for _, rate := range []float64{0.9, 1.1, 1.0 / 3, math.Pi, 1e-3} {
		w := loopsim.New(1)
		w.SetClockRate("client", rate)
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			for d := time.Duration(1); d < time.Hour; d *= 7 {
				start := elapsed(task)
				sleep(task, d)
				if elapsed(task)-start < d || elapsed(task)-start > d+4 {
					t.Errorf("at rate %v, a sleep of %v took %v", rate, d, elapsed(task)-start)
				}
			}
			return nil
		})
	}
}

func TestAClockRateMustBePositiveAndFinite(t *testing.T) {
	for _, rate := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		testutil.Panics(t, "SetClockRate: want a positive", func() { loopsim.New(1).SetClockRate("client", rate) })
	}
}
