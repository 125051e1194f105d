package loopsim_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"go.uber.org/goleak"
)

var errBroken = errors.New("broken")

func TestClocksMoveTogether(t *testing.T) {
	var got testutil.Events
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		for _, name := range []string{"first", "second", "third"} {
			task.Loop().CallLater(time.Hour, func() { got.Add("%s at %v", name, elapsed(task)) })
		}
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		sleep(task, 2*time.Hour)
		w.Host("late", func(task *loop.Task, _ *loopnet.Network) error {
			got.Add("late at %v", elapsed(task))
			return nil
		})
		return task.Sleep(ms)
	})
	got.Want(t, "first at 1h0m0s", "second at 1h0m0s", "third at 1h0m0s", "late at 2h0m0s")
}

func TestTheSeedDecidesWhichHostStepsFirst(t *testing.T) {
	atBoot, atTimer := map[string]bool{}, map[string]bool{}
	for seed := range uint64(100) {
		w, order := loopsim.New(seed), ""
		for _, name := range []string{"a", "b", "c"} {
			w.Host(name, func(task *loop.Task, _ *loopnet.Network) error {
				order += name
				task.Loop().CallLater(ms, func() { order += name })
				return nil
			})
		}
		run(t, w, sleepFor(time.Second))
		atBoot[order[:3]], atTimer[order[3:]] = true, true
	}
	testutil.Equal(t, len(atBoot), 6)
	testutil.Equal(t, len(atTimer), 6)
}

func TestHostsAreListeningWhenTheScriptBegins(t *testing.T) {
	loopsim.Explore(t, 20, func(t *testing.T, w *loopsim.World) {
		w.SetLatency(0, 0)
		w.Host("server", echoServer)
		run(t, w, func(task *loop.Task, n *loopnet.Network) error {
			defer func() { testutil.Equal(t, elapsed(task), 0) }()
			return echo(dial(task, n), "hello")
		})
	})
}

func TestOneHostCanGiveAnotherWork(t *testing.T) {
	var got testutil.Events
	var server *loop.Loop
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		server = task.Loop()
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		sleep(task, ms)
		testutil.Check(t, server.Post(got.Func("posted")))
		sleep(task, ms)
		got.Want(t, "posted")
		server.CallLater(ms, got.Func("timer"))
		return task.Sleep(2 * ms)
	})
	got.Want(t, "timer")
}

func TestAFailureEndsRunAndClosesEveryHost(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(*loop.Loop, *loopsim.World) error
		want string
	}{
		"error": {func(*loop.Loop, *loopsim.World) error { return errBroken }, `host "server" at 1s: broken`},
		"panic": {func(*loop.Loop, *loopsim.World) error { panic(errBroken) }, `host "server" at 1s: panic: broken`},
		"callback": {func(l *loop.Loop, _ *loopsim.World) error {
			l.CallSoon(func() { panic(errBroken) })
			return nil
		}, `host "server" at 1s: panic: broken`},
		"invariant": {func(_ *loop.Loop, w *loopsim.World) error {
			w.Invariant(func() error { return errBroken })
			return nil
		}, `invariant broken at 1s, after a step of host "server": broken`},
	} {
		t.Run(name, func(t *testing.T) {
			defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
			w := loopsim.New(1)
			w.Host("bystander", echoServer)
			w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
				sleep(task, time.Second)
				return c.fail(task.Loop(), w)
			})
			err := w.Run(waitForEver)
			testutil.ErrorIs(t, err, errBroken)
			testutil.Contains(t, err, c.want)
		})
	}
}

func TestRunReturnsTheScriptsError(t *testing.T) {
	testutil.Equal(t, loopsim.New(1).Run(func(*loop.Task, *loopnet.Network) error { return errBroken }), errBroken)
}

func TestGoexitClosesEveryHost(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	w, closed := loopsim.New(1), 0
	for _, name := range []string{"a", "b"} {
		w.Host(name, func(task *loop.Task, _ *loopnet.Network) error {
			defer runtime.Goexit() // again, while the world shuts down
			defer func() { closed++ }()
			return task.Park()
		})
	}
	w.Host("fatal", func(task *loop.Task, _ *loopnet.Network) error {
		task.Loop().Go(func(task *loop.Task) error { return task.Park() })
		sleep(task, ms)
		w.Crash("fatal")
		runtime.Goexit()
		return nil
	})
	testutil.Equal(t, testutil.OnGoroutine(func() { _ = w.Run(waitForEver) }), false)
	testutil.Equal(t, closed, 2)
}

func TestAPanicInAnInvariantClosesEveryHost(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	w := steadyWorld(echoServer)
	w.Invariant(func() error { panic("in the check") })
	testutil.Panics(t, "in the check", func() { _ = w.Run(waitForEver) })
}

func TestAWorldRunsOnce(t *testing.T) {
	w := loopsim.New(1)
	run(t, w, func(*loop.Task, *loopnet.Network) error {
		testutil.ErrorIs(t, w.Run(idle), loop.ErrRunning)
		return nil
	})
	testutil.ErrorIs(t, w.Run(idle), loop.ErrClosed)
}

func TestDeadlockNamesEveryWait(t *testing.T) {
	w := steadyWorld(echoServer)
	w.Host("gone", idle)
	w.Crash("gone")
	err := w.Run(func(task *loop.Task, n *loopnet.Network) error {
		task.Loop().CallLater(math.MaxInt64, func() {})
		return readByte(dial(task, n))
	})
	testutil.ErrorIs(t, err, loop.ErrDeadlock)
	testutil.Contains(t, err, `host "client" is idle`, "(*Conn).Read", "run_test.go", `host "server"`, "(*Listener).Serve", `host "gone" is down`, "SYN-ACK")
}

func TestTheStepLimitNamesTheHostThatSpins(t *testing.T) {
	w := loopsim.New(1)
	for i := range 30 {
		w.Host(fmt.Sprint("quiet", i), idle)
	}
	w.Host("spinner", func(task *loop.Task, _ *loopnet.Network) (err error) {
		for err == nil {
			err = task.Yield()
		}
		return err
	})
	w.SetLimits(1000, time.Hour)
	err := w.Run(sleepFor(ms))
	testutil.ErrorIs(t, err, loopsim.ErrLimit)
	testutil.Contains(t, err, "1000 steps", `host "spinner" has work`, "(*Task).Yield", "and 15 more hosts")
}

func TestALimitNamesTheCallbacksThatGoOnForEver(t *testing.T) {
	for want, queue := range map[string]func(*loop.Loop, func()){
		"callback queued: ": (*loop.Loop).CallSoon,
		"timer due in ":     func(l *loop.Loop, fn func()) { l.CallLater(ms, fn) },
	} {
		w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
			l := task.Loop()
			var again func()
			again = func() { queue(l, again) }
			again()
			return nil
		})
		w.SetLimits(1000, 100*ms)
		err := w.Run(waitForEver)
		testutil.ErrorIs(t, err, loopsim.ErrLimit)
		testutil.Contains(t, err, want, t.Name()+".func")
	}
}

func TestAHandlersPanicEndsRunOnlyIfItIsReported(t *testing.T) {
	for reported, want := range map[bool]error{false: io.EOF, true: errBroken} {
		w := steadyWorld(func(task *loop.Task, n *loopnet.Network) error {
			report := func(error) {}
			if reported {
				report = task.Loop().Report
			}
			return serve(func(*loop.Task, *loopnet.Conn) error { panic(errBroken) }, loopnet.WithErrorHandler(report))(task, n)
		})
		testutil.ErrorIs(t, w.Run(func(task *loop.Task, n *loopnet.Network) error { return readByte(dial(task, n)) }), want)
	}
}

func TestAdvanceSkewsOneBootOfOneHost(t *testing.T) {
	var got testutil.Events
	var clock *loop.FakeClock
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		clock = task.Loop().Clock()
		task.Loop().CallLater(time.Minute, func() { got.Add("fired at %v", elapsed(task)) })
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		clock.Advance(59 * time.Second)
		sleep(task, 2*time.Second)
		got.Add("client at %v", elapsed(task))
		w.Restart("server")
		sleep(task, time.Second)
		got.Add("restarted at %v", clock.Elapsed())
		return nil
	})
	got.Want(t, "fired at 1m0s", "client at 2s", "restarted at 3s")
}

func TestEachBootHasAGeneratorOfItsOwn(t *testing.T) {
	draws := func() (got [3]uint64) {
		boots := 0
		w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
			boots++
			got[boots] = task.Loop().Rand().Uint64()
			return nil
		})
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			got[0] = task.Loop().Rand().Uint64()
			w.Restart("server")
			return task.Sleep(ms)
		})
		return got
	}
	got := draws()
	testutil.Equal(t, draws(), got)
	testutil.Equal(t, len(map[uint64]bool{got[0]: true, got[1]: true, got[2]: true}), 3)
}

func TestTheTimeLimit(t *testing.T) {
	for d, want := range map[time.Duration]error{time.Hour: nil, time.Hour + 1: loopsim.ErrLimit} {
		w := loopsim.New(1)
		w.SetLimits(1000, time.Hour)
		testutil.ErrorIs(t, w.Run(sleepFor(d)), want)
	}
}

func TestTheLargestDurationsSaturate(t *testing.T) {
	w := steadyWorld(echoServer)
	err := w.Run(func(task *loop.Task, n *loopnet.Network) error {
		c := dial(task, n)
		w.SetLatency(0, math.MaxInt64)
		w.Stall("server", math.MaxInt64)
		return echo(c, "hello")
	})
	testutil.ErrorIs(t, err, loopsim.ErrLimit)
	testutil.Contains(t, err, "8760h0m0s of virtual time", `host "server" is stalled`)
}

func TestAWorldOpensNoDescriptor(t *testing.T) {
	before, during := testutil.OpenDescriptors(), 0
	run(t, steadyWorld(echoServer), func(task *loop.Task, n *loopnet.Network) error {
		sender(task, n, "server")("hello")
		testutil.Must(loop.Offload(task.Loop(), func(context.Context) (int, error) { return 0, nil }).Await(task))
		defer func() { during = testutil.OpenDescriptors() }()
		return echo(dial(task, n), strings.Repeat("x", 1000))
	})
	testutil.Equal(t, during, before)
}

func TestMisusePanics(t *testing.T) {
	w := steadyWorld(idle)
	for want, misuse := range map[string]func(){
		`Host: "Server": the name is taken`:    func() { w.Host("Server", idle) },
		`Host: "client": the name is taken`:    func() { w.Host("client", idle) },
		`Host: "localhost": the name is taken`: func() { w.Host("localhost", idle) },
		"the name is empty":                    func() { w.Host("", idle) },
		"the name is an IP address":            func() { w.Host("10.0.0.9", idle) },
		"Host: nil function":                   func() { w.Host("a", nil) },
		"Run: nil function":                    func() { _ = w.Run(nil) },
		"Invariant: nil function":              func() { w.Invariant(nil) },
		`Partition: no host is named "a"`:      func() { w.Partition("server", "a") },
		`Partition: "server" is both ends`:     func() { w.Partition("server", "server") },
		`Crash: "client" runs the script`:      func() { w.Crash("client") },
		`Restart: "client" runs the script`:    func() { w.Restart("client") },
		"Stall: the duration -1ns":             func() { w.Stall("server", -1) },
		"SetLatency: want 0 <= min <= max":     func() { w.SetLatency(2, 1) },
		"SetLinkLatency: want":                 func() { w.SetLinkLatency("client", "server", -1, 1) },
		"SetLoss: want a probability":          func() { w.SetLoss(math.NaN()) },
		"SetDuplication: want a probability":   func() { w.SetDuplication(1.5) },
		"SetLimits: the limits must":           func() { w.SetLimits(0, 1) },
		"Explore: the number of seeds":         func() { loopsim.Explore(t, 0, func(*testing.T, *loopsim.World) {}) },
	} {
		testutil.Panics(t, want, misuse)
	}
	run(t, w, idle)
}
