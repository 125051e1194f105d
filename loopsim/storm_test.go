package loopsim_test

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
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

const everyFault = loopsim.UsualFaults | loopsim.ClockDrift

func stormFor(w *loopsim.World, d time.Duration, faults loopsim.Faults, hosts ...string) hostFunc {
	return func(task *loop.Task, _ *loopnet.Network) error { return w.Storm(task, d, faults, hosts...) }
}

func worldOf(seed uint64, main hostFunc, names ...string) *loopsim.World {
	w := loopsim.New(seed)
	for _, name := range names {
		w.Host(name, main)
	}
	return w
}

// stormTrace returns the trace of a storm in a world with the idle hosts a, b, c and bystander.
func stormTrace(t *testing.T, seed uint64, faults loopsim.Faults, hosts ...string) string {
	var trace strings.Builder
	w := worldOf(seed, idle, "a", "b", "c", "bystander")
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		w.SetTrace(&trace)
		return w.Storm(task, time.Minute, faults, hosts...)
	})
	return trace.String()
}

func TestAStormCausesOnlyTheFaultsThatAreAllowed(t *testing.T) {
	event := regexp.MustCompile(`(?m)^\S+  \S+ +(?:end of )?(?:\d+% )?([a-z]+)`)
	for faults, want := range map[loopsim.Faults]string{
		0:                  "",
		loopsim.Partitions: "heal partition",
		loopsim.Delays:     "duplication loss slow",
		loopsim.Resets:     "reset",
		loopsim.Stalls:     "resume stall",
		loopsim.Kills:      "boot kill signal",
		loopsim.Crashes:    "boot crash",
		loopsim.ClockDrift: "clock",
		loopsim.DiskErrors: "disk",
	} {
		seen := map[string]bool{}
		for seed := range uint64(2) {
			for _, match := range event.FindAllStringSubmatch(stormTrace(t, seed, faults), -1) {
				seen[match[1]] = true
			}
		}
		testutil.Equal(t, strings.Join(slices.Sorted(maps.Keys(seen)), " "), want)
	}
}

func TestAStormTouchesOnlyItsHosts(t *testing.T) {
	hostFault := regexp.MustCompile(`client +(crash|kill|stall|clock)|disk[a-z ]* on [^\n]*client`)
	for seed := range uint64(5) {
		testutil.Equal(t, strings.Contains(stormTrace(t, seed, everyFault, "a", "b"), "client"), false)
		testutil.Equal(t, hostFault.FindString(stormTrace(t, seed, everyFault)), "")
		trace := stormTrace(t, seed, everyFault, "A", "client", "a")
		testutil.Equal(t, regexp.MustCompile(`\b(b|c|bystander)\b`).FindString(trace), "")
		testutil.Equal(t, hostFault.FindString(trace), "")
	}
	testutil.Contains(t, stormTrace(t, 1, loopsim.Partitions, "a", "client"), "partition client -> a", "partition a -> client")
	testutil.Equal(t, stormTrace(t, 1, loopsim.Partitions|loopsim.Resets, "a"), "")
	testutil.Equal(t, stormTrace(t, 1, everyFault, "client"), "")
}

func TestAStormIsUndoneAndLeavesTheScriptsSettings(t *testing.T) {
	for _, cancelAfter := range []time.Duration{time.Hour, 30 * time.Second} {
		for seed := range uint64(15) {
			var synced, slept time.Duration
			w := worldOf(seed, echoServer, "cut", "stalled", "down")
			w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
				ln := testutil.Must(n.Listen("tcp", ":8"))
				ln.OnAccept(func(*loopnet.Conn) {
					task.Loop().Go(func(task *loop.Task) error {
						start := w.Now()
						err := loopfs.SyncDir(task, "/")
						synced = w.Now().Sub(start)
						sleep(task, time.Second)
						slept = w.Now().Sub(start) - synced
						return err
					})
				})
				return echoServer(task, n)
			})
			w.SetLatency(latency, latency)
			w.SetDiskLatency(7*ms, 7*ms)
			w.SetClockRate("server", 2)
			w.SetClockRate("client", 0.5)
			w.Partition("client", "cut")
			w.Crash("down")
			run(t, w, func(task *loop.Task, n *loopnet.Network) error {
				var err error
				_ = task.Timeout(cancelAfter/2, func() error { // the client's clock runs at half speed
					err = w.Storm(task, time.Minute, everyFault, "client", "server", "cut", "down")
					return err
				})
				testutil.Equal(t, worldTime(w), min(cancelAfter, time.Minute))
				testutil.Equal(t, err, map[bool]error{true: context.Canceled}[cancelAfter < time.Minute])
				testutil.Equal(t, w.Up("server") && w.Up("cut") && w.Up("down"), true)

				start := w.Now()
				testutil.Check(t, echo(dial(task, n), "hello"))
				testutil.Equal(t, w.Now().Sub(start), 4*latency)
				testutil.Must(n.Dial(task, "tcp", "server:8"))
				testutil.ErrorIs(t, testutil.Second(n.Dial(task, "tcp", "cut:7")), syscall.ETIMEDOUT)
				testutil.Equal(t, synced, 7*ms)
				testutil.Equal(t, slept, 500*ms)
				return nil
			})
		}
	}
}

func TestAStormEndsItsOwnStallsAndNotTheScripts(t *testing.T) {
	var got testutil.Events
	w := loopsim.New(1)
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		task.Loop().CallLater(ms, func() { got.Add("%v", worldTime(w)) })
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		w.Stall("server", time.Hour)
		return errors.Join(w.Storm(task, time.Minute, loopsim.Stalls), task.Sleep(2*time.Hour))
	})
	got.Want(t, "1h0m0s")
}

func TestAStormMayTakeDownTheHostThatCalledIt(t *testing.T) {
	w, boots := worldOf(1, idle, "a", "b"), 0
	w.Host("caller", func(task *loop.Task, _ *loopnet.Network) error {
		boots++
		if boots == 1 {
			testutil.Equal(t, w.Storm(task, time.Minute, loopsim.Crashes), context.Canceled)
		}
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		sleep(task, time.Hour)
		testutil.Equal(t, w.Up("a") && w.Up("b") && w.Up("caller"), true)
		return nil
	})
	testutil.Equal(t, boots, 2)
}

func TestCrashesAreAimedAtWritesSyncsAndSends(t *testing.T) {
	for name, act := range map[string]func(*loop.Task, *loopnet.Network) error{
		"write": func(task *loop.Task, _ *loopnet.Network) error {
			return loopfs.WriteFile(task, "f", []byte("x"), 0o600)
		},
		"sync": func(task *loop.Task, _ *loopnet.Network) error { return loopfs.SyncDir(task, "/") },
		"send": func(task *loop.Task, n *loopnet.Network) error {
			sender(task, n, "client")("x")
			return nil
		},
	} {
		// A host acts once in five seconds, so one random crash in 250 would be this close behind.
		aimed, all := 0, 0
		for seed := range uint64(4) {
			w := loopsim.New(seed)
			w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
				var acted time.Time
				defer func() {
					all++
					if w.Now().Sub(acted) <= 20*ms {
						aimed++
					}
				}()
				for task.Sleep(5*time.Second) == nil && act(task, n) == nil {
					acted = w.Now()
				}
				return nil
			})
			run(t, w, stormFor(w, 20*time.Minute, loopsim.Crashes))
		}
		if aimed*20 < all {
			t.Errorf("%d of %d crashes came just after a %s", aimed, all, name)
		}
	}
}

func TestAHostThatExitsOnAStormsDiskErrorIsRestarted(t *testing.T) {
	w, exits := loopsim.New(1), 0
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		for task.Sleep(10*ms) == nil {
			if err := loopfs.SyncDir(task, "/"); errors.Is(err, syscall.EIO) {
				exits++
				return err
			}
		}
		return nil
	})
	run(t, w, stormFor(w, 5*time.Second, loopsim.DiskErrors))
	if exits < 2 {
		t.Errorf("the host exited %d times", exits)
	}
}

func TestAHostThatDrainsPastTheEndOfAStormIsRestarted(t *testing.T) {
	w, boots := loopsim.New(1), 0
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		boots++
		for task.Sleep(10*ms) == nil {
			if err := loopfs.SyncDir(task, "/"); err != nil {
				return errors.Join(err, task.Sleep(time.Minute))
			}
		}
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		testutil.Check(t, w.Storm(task, 5*time.Second, loopsim.DiskErrors))
		testutil.Check(t, task.Sleep(2*time.Minute))
		testutil.Equal(t, boots, 2)
		w.SetDiskErrors("server", 1) // an exit that the script causes is the script's to undo
		testutil.Check(t, task.Sleep(2*time.Minute))
		testutil.Equal(t, w.Up("server"), false)
		return nil
	})
}

func TestStormsReplayAndMoveNoOtherDraw(t *testing.T) {
	digests := map[uint64]bool{}
	for seed := range uint64(8) {
		digest := func(draws int) uint64 {
			w := loopsim.New(seed)
			w.Host("a", chatter("b"))
			w.Host("b", chatter("a"))
			for range draws {
				w.Rand().Uint64()
			}
			run(t, w, stormFor(w, 500*ms, everyFault))
			if draws == 0 {
				testutil.Equal(t, w.Rand().Uint64(), loopsim.New(seed).Rand().Uint64())
			}
			return w.Digest()
		}
		first := digest(0)
		testutil.Equal(t, digest(3), first)
		digests[first] = true
	}
	testutil.Equal(t, len(digests), 8)
}

func TestStormPanicsOnMisuse(t *testing.T) {
	w := worldOf(1, idle, "a")
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		testutil.Panics(t, "Storm: the duration -1ns is negative", func() { _ = w.Storm(task, -1, loopsim.UsualFaults) })
		testutil.Panics(t, "Storm: 0x100 is no kind of fault", func() { _ = w.Storm(task, 1, 0x101) })
		testutil.Panics(t, `Storm: no host is named "b"`, func() { _ = w.Storm(task, 1, loopsim.UsualFaults, "b") })
		return w.Storm(task, 0, loopsim.UsualFaults)
	})
	testutil.Equal(t, worldTime(w), 0)
}
