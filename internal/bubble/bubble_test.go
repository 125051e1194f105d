package bubble_test

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

const childVariable = "TICKLOOP_TEST_BUBBLE_CHILD"

// The culprits have names, so that the reports can be searched for them.

func sleepWithMutex(mu *sync.Mutex) {
	time.Sleep(time.Second)
	mu.Unlock()
}

func wantMutex() {
	var mu sync.Mutex
	mu.Lock()
	go sleepWithMutex(&mu)
	mu.Lock()
	defer mu.Unlock()
}

func blockForever() { select {} }

func tickForever() {
	for range time.Tick(time.Minute) {
	}
}

// outside is not the bubble's, so a goroutine that waits on it is not durably blocked.
var outside = make(chan struct{})

func waitOutside() { <-outside }

// A fault is something that must fail its test, and words that its report must have.
type fault struct {
	name string
	fn   func(*testing.T)
	want []string
}

var faults = []fault{
	{"mutex", func(*testing.T) { wantMutex() }, []string{"stalled", "TICKLOOP_STALL", "sync.Mutex.Lock", "wantMutex", "sleepWithMutex"}},
	{"blocked", func(*testing.T) { go blockForever() }, []string{"goroutines are left 10m0s", "blockForever"}},
	{"ticking", func(*testing.T) { go tickForever() }, []string{"goroutines are left 10m0s", "tickForever"}},
	{"outside", func(*testing.T) { go waitOutside() }, []string{"stalled", "waitOutside"}},
	{"deadlock", func(*testing.T) { blockForever() }, []string{"deadlock", "blockForever"}},
	{"fatal", func(t *testing.T) { t.Fatal("given up") }, []string{"given up"}},
	{"panic", func(*testing.T) { panic("broken") }, []string{"panic: broken"}},
}

func runInBubble(t *testing.T, fn func(*testing.T)) {
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error { return runGoroutine(t, task, fn) })
}

func runInWorld(t *testing.T, fn func(*testing.T)) {
	w := loopsim.New(1)
	w.Bubble(t, func(t *testing.T) {
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return runGoroutine(t, task, fn) }))
	})
}

func runGoroutine(t *testing.T, task *loop.Task, fn func(*testing.T)) error {
	return loopstd.Run(task, func(context.Context, *loopstd.Net) error {
		fn(t)
		return nil
	})
}

var kinds = map[string]func(*testing.T, func(*testing.T)){"loop": runInBubble, "world": runInWorld}

// TestChild fails in each subtest but the last.
func TestChild(t *testing.T) {
	if os.Getenv(childVariable) == "" {
		t.Skip("TestEachFaultFailsItsOwnTest runs this one")
	}
	parallel := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	for kind, run := range kinds {
		for _, f := range faults {
			parallel(kind+"-"+f.name, func(t *testing.T) { run(t, f.fn) })
		}
	}
	parallel("hold", func(t *testing.T) {
		looptest.Bubble(t, func(_ *testing.T, task *loop.Task) error {
			task.Loop().Hold("forgotten")
			return testutil.Second(testutil.Must(loopnet.New(task.Loop()).Listen("tcp", "127.0.0.1:0")).Accept())
		})
	})
	parallel("describe", func(t *testing.T) {
		b := bubble.New("test")
		b.Test(t, func(*testing.T) {
			b.SetDescription(func() string {
				realtime.Sleep(1200 * time.Millisecond) // longer than the watcher waits for a Checkpoint
				return "a slow description"
			})
			for {
				b.Checkpoint()
				realtime.Sleep(time.Millisecond)
			}
		})
	})
	parallel("error", func(t *testing.T) {
		looptest.Bubble(t, func(*testing.T, *loop.Task) error { return errors.New("no good") })
	})
	parallel("explore", func(t *testing.T) {
		loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
			w.Bubble(t, func(t *testing.T) {
				testutil.Check(t, w.Run(func(*loop.Task, *loopnet.Network) error {
					wantMutex() // in the middle of a step
					return nil
				}))
			})
		})
	})
	parallel("nested", func(t *testing.T) { runInBubble(t, func(t *testing.T) { runInWorld(t, nil) }) })
	parallel("healthy", func(t *testing.T) { runInBubble(t, func(*testing.T) { time.Sleep(time.Hour) }) })
}

// runChild runs a part of TestChild in a process, and adds what each failing subtest printed to reports.
func runChild(t *testing.T, reports map[string]string, stallLimit string, args ...string) {
	child := exec.CommandContext(t.Context(), os.Args[0], append(args, "-test.parallel=32", "-test.timeout=5m")...)
	child.Env = append(os.Environ(), childVariable+"=1", bubble.StallVariable+"="+stallLimit, "GORACE=atexit_sleep_ms=0")
	out, _ := child.CombinedOutput()
	if !strings.HasSuffix(string(out), "\nFAIL\n") || strings.Contains(string(out), "DATA RACE") {
		t.Fatalf("the test binary did not end in order:\n%s", out)
	}
	for report := range strings.SplitSeq(string(out), "--- FAIL: TestChild/") {
		name, _, _ := strings.Cut(report, " ")
		reports[name] = report
	}
}

func TestEachFaultFailsItsOwnTest(t *testing.T) {
	t.Parallel()
	// Only the subtests that must stall get a short limit, which a loaded machine could make the others miss.
	const stalling = "^TestChild$/(mutex|outside|hold|explore|describe)"
	reports := map[string]string{}
	runChild(t, reports, "1s", "-test.run="+stalling)
	runChild(t, reports, "1m", "-test.run=^TestChild$", "-test.skip="+stalling)
	for kind := range kinds {
		for _, f := range faults {
			report := reports[kind+"-"+f.name]
			testutil.Contains(t, report, f.want...)
			if f.name != "mutex" && strings.Contains(report, "wantMutex") {
				t.Errorf("the report shows another test's goroutine:\n%s", report)
			}
		}
	}
	testutil.Contains(t, reports["hold"], "stalled", `holds the clock: hold "forgotten"`)
	testutil.Contains(t, reports["describe"], "stalled", "a slow description")
	testutil.Contains(t, reports["error"], "no good")
	testutil.Contains(t, reports["explore/seed=0"], "wantMutex", "seed 0 failed", "it was not rerun")
	testutil.Contains(t, reports["nested"], "inside another synctest bubble")
	testutil.Equal(t, reports["healthy"], "")
}

func TestTheResolverWorksInOneBubbleAfterAnother(t *testing.T) {
	for _, run := range kinds {
		run(t, func(t *testing.T) { testutil.Must(net.DefaultResolver.LookupHost(t.Context(), "localhost")) })
	}
}

func TestGoroutinesThatMoveTheClockHaveNotStalled(t *testing.T) {
	const limit = 400 * time.Millisecond
	t.Setenv(bubble.StallVariable, limit.String())
	runInBubble(t, func(*testing.T) {
		for start := realtime.Now(); realtime.Now()-start < limit*5/4; time.Sleep(time.Second) {
			realtime.Sleep(5 * time.Millisecond)
		}
	})
}
