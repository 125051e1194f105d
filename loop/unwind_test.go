package loop_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func parkBehindAShield(task *loop.Task) error { return task.Shield(task.Park) }

func TestTaskThatIgnoresCancellationIsUnwoundWithoutDelay(t *testing.T) {
	for name, wait := range map[string]func(*loop.Task) error{
		"Sleep":   sleepThen(time.Hour, nil),
		"Yield":   (*loop.Task).Yield,
		"Timeout": func(task *loop.Task) error { return task.Timeout(time.Hour, task.Park) },
		"Group":   func(task *loop.Task) error { return task.Group(func(*loop.Group) error { return nil }) },
	} {
		t.Run(name, func(t *testing.T) {
			l := looptest.New(t, loop.WithCloseTimeout(longestDuration))
			var events testutil.Events
			l.Go(func(task *loop.Task) error {
				defer events.Add("deferred")
				for {
					_ = wait(task)
				}
			}).OnDone(func(_ struct{}, err error) {
				events.Add("done")
				testutil.ErrorIs(t, err, loop.ErrClosed)
			})
			testutil.Check(t, l.Close())
			events.Want(t, "deferred", "done")
		})
	}
}

func TestTimeoutsThatExpireInsideAShieldAreNoReasonToUnwind(t *testing.T) {
	l := looptest.New(t, loop.WithCloseTimeout(longestDuration))
	l.Go(func(task *loop.Task) error {
		return task.Shield(func() error {
			for range 3000 {
				testutil.Equal(t, task.Timeout(time.Second, task.Park), loop.ErrElapsed)
			}
			return nil
		})
	})
	testutil.Check(t, l.Close())
	wantVirtualTime(t, l, 3000*time.Second)
}

func TestTasksThatOutlastTheCloseTimeoutAreUnwoundChildrenFirst(t *testing.T) {
	const timeout = 20 * time.Millisecond
	l := looptest.New(t, loop.WithCloseTimeout(timeout))
	var events testutil.Events
	l.Go(func(task *loop.Task) error {
		defer events.Add("parent")
		defer func() { events.Add("a deferred wait returned %v", parkBehindAShield(task)) }()
		return task.Group(func(g *loop.Group) error {
			g.Go(func(task *loop.Task) error {
				defer events.Add("parked")
				return parkBehindAShield(task)
			})
			g.Go(func(task *loop.Task) error {
				defer events.Add("yielding")
				for {
					_ = task.Shield(task.Yield)
				}
			})
			return parkBehindAShield(task)
		})
	})
	testutil.Check(t, l.RunOnce())
	testutil.Check(t, l.RunOnce())
	start := time.Now()
	testutil.Check(t, l.Close())
	testutil.Equal(t, time.Since(start) >= timeout, true)
	events.Want(t, "parked", "yielding", "parent")
}

func TestRecoveringFromAnUnwindDoesNotStopIt(t *testing.T) {
	l := looptest.New(t, loop.WithCloseTimeout(0))
	recovered := 0
	f := l.Go(func(task *loop.Task) error {
		for ; recovered < 3; recovered++ {
			testutil.Panics(t, "unwound", func() { _ = parkBehindAShield(task) })
		}
		return parkBehindAShield(task)
	})
	testutil.Check(t, l.Close())
	testutil.Equal(t, recovered, 3)
	testutil.Equal(t, f.Ready(), true)
}

func TestPanicDuringAnUnwindIsReported(t *testing.T) {
	l := looptest.New(t, loop.WithCloseTimeout(0))
	l.Go(func(task *loop.Task) error {
		defer panic("boom")
		return parkBehindAShield(task)
	})
	wantPanicError(t, l.Close(), "boom")
}

func TestGoexitInAnUnwoundChildStrandsNoSibling(t *testing.T) {
	l := looptest.New(t, loop.WithCloseTimeout(0))
	l.Go(func(task *loop.Task) error {
		return task.Group(func(g *loop.Group) error {
			g.Go(func(task *loop.Task) error {
				defer runtime.Goexit()
				return parkBehindAShield(task)
			})
			g.Go(parkBehindAShield)
			return nil
		})
	})
	testutil.Equal(t, testutil.OnGoroutine(func() { _ = l.Close() }), false)
	testutil.Equal(t, l.Stats().Tasks, 0)
	testutil.Equal(t, l.RunOnce(), loop.ErrClosed)
}

// The goroutine really is left, so the test runs in a process of its own.
func TestCloseNamesATaskThatCannotBeUnwound(t *testing.T) {
	const inChild = "TICKLOOP_TEST_ABANDON"
	if os.Getenv(inChild) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inChild+"=1")
		out, _ := cmd.CombinedOutput() // its leak check fails it
		testutil.Contains(t, string(out), "Close said: loop: Close left a goroutine", t.Name(), "tasks left: 0")
		return
	}
	l := looptest.New(t, loop.WithCloseTimeout(0))
	l.Go(func(task *loop.Task) error {
		return task.Group(func(g *loop.Group) error {
			g.Go(parkBehindAShield)
			for {
				testutil.Panics(t, "unwound", func() { _ = parkBehindAShield(task) })
			}
		})
	})
	fmt.Println("Close said:", l.Close(), "tasks left:", l.Stats().Tasks)
}
