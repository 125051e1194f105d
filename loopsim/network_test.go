package loopsim_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestLatencyOfAllLinksAndOfOne(t *testing.T) {
	w := steadyWorld(echoServer)
	w.Host("far", echoServer)
	w.SetLinkLatency("far", "client", 100*ms, 100*ms)
	w.SetLatency(3*ms, 3*ms)
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		task.Loop().Go(func(task *loop.Task) error { return echoServer(task, n) })
		for host, oneWay := range map[string]time.Duration{"server": 3 * ms, "far": 100 * ms, "client": 0, "localhost": 0} {
			sleep(task, ms)
			start := elapsed(task)
			c := testutil.Must(n.Dial(task, "tcp", host+":7"))
			testutil.Equal(t, elapsed(task)-start, 2*oneWay)
			testutil.Check(t, echo(c, "hello"))
			testutil.Equal(t, elapsed(task)-start, 4*oneWay)
		}
		return nil
	})
}

// sendNumbers returns which of 1000 datagrams arrive within 20 ms, after none has within 5.
func sendNumbers(t *testing.T, setUp func(*loopsim.World)) (got testutil.Events) {
	w := steadyWorld(collect(&got))
	setUp(w)
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		send := sender(task, n, "server")
		for i := range 1000 {
			send(1000 + i)
		}
		sleep(task, 5*ms-1)
		got.Want(t)
		return task.Sleep(15*ms + 2)
	})
	return got
}

func TestDatagramFaults(t *testing.T) {
	for name, c := range map[string]struct {
		setUp       func(*loopsim.World)
		least, most int
		inOrder     bool
	}{
		"none":        {func(*loopsim.World) {}, 1000, 1000, true},
		"reordering":  {func(w *loopsim.World) { w.SetLatency(5*ms, 20*ms) }, 1000, 1000, false},
		"loss":        {func(w *loopsim.World) { w.SetLoss(0.3) }, 640, 760, true},
		"total loss":  {func(w *loopsim.World) { w.SetLoss(1) }, 0, 0, true},
		"duplication": {func(w *loopsim.World) { w.SetDuplication(0.3) }, 1240, 1360, true},
	} {
		t.Run(name, func(t *testing.T) {
			got := sendNumbers(t, c.setUp)
			if len(got) < c.least || len(got) > c.most {
				t.Errorf("%d datagrams arrived, want %d to %d", len(got), c.least, c.most)
			}
			testutil.Equal(t, slices.IsSorted(got), c.inOrder)
		})
	}
}

func TestLossDelaysAStreamAndNeverDamagesIt(t *testing.T) {
	loopsim.Explore(t, 20, func(t *testing.T, w *loopsim.World) {
		w.SetLoss(0.3)
		w.Host("server", echoServer)
		run(t, w, func(task *loop.Task, n *loopnet.Network) error {
			c, want := dial(task, n), ""
			for i := range 100 {
				want += fmt.Sprintln(i)
				fmt.Fprintln(c, i)
				sleep(task, ms)
			}
			testutil.Check(t, c.CloseWrite())
			testutil.Equal(t, string(testutil.Must(io.ReadAll(c))), want)
			return nil
		})
	})
}

func TestRetransmissionBacksOff(t *testing.T) {
	w := steadyWorld(echoServer)
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		w.SetLoss(1)
		task.Loop().CallLater(time.Second, func() { w.SetLoss(0) })
		dial(task, n)
		testutil.Equal(t, elapsed(task), 2*latency+(200+400+800)*ms)
		return nil
	})
}

func TestPartitionDropsDatagrams(t *testing.T) {
	var got testutil.Events
	w := steadyWorld(collect(&got))
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		send := sender(task, n, "server")
		send("on its way")
		w.Partition("server", "client")
		sleep(task, time.Second)
		send("during")
		w.Heal("client", "server")
		send("after")
		sleep(task, time.Second)
		w.PartitionOneWay("server", "client")
		send("the open way")
		sleep(task, time.Second)
		w.PartitionOneWay("client", "server")
		send("the cut way")
		return task.Sleep(time.Second)
	})
	got.Want(t, "after", "the open way")
}

func TestOneWayPartitionHoldsOneDirectionOfAStream(t *testing.T) {
	var got testutil.Events
	w := steadyWorld(serve(func(task *loop.Task, c *loopnet.Conn) error {
		got.Add("%v at %v", readByte(c), elapsed(task))
		return c.Send([]byte("x"))
	}))
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		c := dial(task, n)
		w.PartitionOneWay("server", "client")
		task.Loop().CallLater(time.Second, func() { w.Heal("client", "server") })
		got.Add("%v at %v", echo(c, "x"), elapsed(task))
		return nil
	})
	got.Want(t, "<nil> at 30ms", "<nil> at 1.03s")
}

func TestDialAcrossAPartitionTimesOutUnseen(t *testing.T) {
	for _, cut := range [][2]string{{"client", "server"}, {"server", "client"}} {
		accepted := 0
		w := steadyWorld(serve(func(*loop.Task, *loopnet.Conn) error { accepted++; return nil }))
		w.PartitionOneWay(cut[0], cut[1])
		run(t, w, func(task *loop.Task, n *loopnet.Network) error {
			testutil.ErrorIs(t, testutil.Second(n.Dial(task, "tcp", "server:7")), syscall.ETIMEDOUT)
			testutil.Equal(t, elapsed(task), 127*time.Second)
			testutil.ErrorIs(t, testutil.Second(n.Dial(task, "tcp", "server:7", loopnet.WithDialTimeout(time.Second))), loop.ErrElapsed)
			w.Heal("client", "server")
			return task.Sleep(time.Minute)
		})
		testutil.Equal(t, accepted, 0)
	}
}

func TestAStalledHostRunsNothingButItsSocketsWork(t *testing.T) {
	var got testutil.Events
	w := steadyWorld(func(task *loop.Task, n *loopnet.Network) error {
		task.Loop().CallLater(time.Second, func() { got.Add("timer at %v", elapsed(task)) })
		return echoServer(task, n)
	})
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		w.Stall("server", time.Minute)
		w.Stall("server", 2*time.Second)
		c := dial(task, n)
		got.Add("connected at %v", elapsed(task))
		got.Add("%v at %v", echo(c, "x"), elapsed(task))
		w.Stall("client", time.Minute)
		got.Add("%v at %v", task.Yield(), elapsed(task))
		return nil
	})
	got.Want(t, "connected at 20ms", "timer at 1m0s", "<nil> at 1m0.01s", "<nil> at 2m0.01s")
}

func TestACrashIsSilentAndARestartResets(t *testing.T) {
	var got testutil.Events
	w := steadyWorld(serve(func(_ *loop.Task, c *loopnet.Conn) error {
		defer got.Add("deferred")
		defer c.Close()
		defer func() { _ = c.Send([]byte("goodbye")) }()
		return testutil.Second(io.Copy(c, c))
	}))
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		quiet, talking := dial(task, n), dial(task, n)
		testutil.Check(t, echo(talking, "hello"))
		w.Crash("server")
		w.Crash("server")
		got.Want(t, "deferred", "deferred")
		testutil.ErrorIs(t, task.Timeout(time.Minute, func() error { return echo(talking, "anyone?") }), loop.ErrElapsed)

		waiting := n.DialAsync("tcp", "server:7")
		sleep(task, time.Second)
		w.Restart("server")
		testutil.ErrorIs(t, readByte(quiet), syscall.ECONNRESET)
		testutil.ErrorIs(t, readByte(talking), syscall.ECONNRESET)
		return echo(testutil.Must(waiting.Await(task)), "hello again")
	})
}

func TestACrashLosesOnlyWhatMustBeSentAgain(t *testing.T) {
	for partitioned, want := range map[bool]string{false: "last words", true: ""} {
		w := loopsim.New(1)
		w.Host("server", serve(func(task *loop.Task, c *loopnet.Conn) error {
			if partitioned {
				w.Partition("client", "server")
			}
			fmt.Fprint(c, "last words")
			if partitioned {
				c.Close()
				sleep(task, time.Second)
			}
			w.Crash("server")
			return nil
		}))
		run(t, w, func(task *loop.Task, n *loopnet.Network) error {
			c := dial(task, n)
			sleep(task, time.Minute)
			w.Restart("server")
			w.Heal("client", "server")
			got, err := io.ReadAll(c)
			testutil.Equal(t, string(got), want)
			testutil.ErrorIs(t, err, syscall.ECONNRESET)
			return nil
		})
	}
}

func TestAHostCanRestartItself(t *testing.T) {
	var got testutil.Events
	w, boots := loopsim.New(1), 0
	w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
		boots++
		boot := boots
		defer got.Add("end %d", boot)
		testutil.Must(n.Listen("tcp", ":7"))
		if boot == 1 {
			w.Restart("server")
			sender(task, n, "client")("from beyond")
		}
		got.Add("boot %d", boot)
		return fmt.Errorf("no failure once it is down: %v", task.Park())
	})
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		return errors.Join(collect(&got)(task, n), task.Sleep(time.Second))
	})
	got.Want(t, "boot 1", "end 1", "boot 2", "end 2")
}

func TestACrashBeforeTheFirstStepRunsNothing(t *testing.T) {
	w := steadyWorld(func(*loop.Task, *loopnet.Network) error { return errBroken })
	w.Crash("server")
	run(t, w, sleepFor(time.Second))
}

func TestAPanicDuringACrashIsAFailure(t *testing.T) {
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		_ = task.Park()
		panic(errBroken)
	})
	testutil.ErrorIs(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		w.Crash("server")
		return task.Park()
	}), errBroken)
}

func TestACrashEndsAHostWithFullBuffersAndStubbornTasks(t *testing.T) {
	ended := false
	w := steadyWorld(serve(func(task *loop.Task, c *loopnet.Conn) error {
		defer func() { ended = true }()
		testutil.Check(t, c.Send([]byte(strings.Repeat("x", 2<<20))))
		return task.Shield(func() error { return task.Sleep(time.Hour) })
	}, loopnet.WithErrorHandler(func(error) {})))
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		dial(task, n)
		sleep(task, time.Second)
		w.Crash("server")
		testutil.Equal(t, ended, true)
		return nil
	})
}

func TestHealTakesEveryPairOfHosts(t *testing.T) {
	w, names := steadyWorld(echoServer), []string{"client", "server"}
	w.Partition("client", "server")
	for _, a := range names {
		for _, b := range names {
			w.Heal(a, b)
		}
	}
	run(t, w, func(task *loop.Task, n *loopnet.Network) error { return echo(dial(task, n), "hello") })
}
