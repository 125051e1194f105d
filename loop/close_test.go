package loop_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestCloseCancelsTasksThenRunsHooksNewestFirst(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	hook := func(name string, err error) (remove func()) {
		return l.OnClose(func() error { events.Add("%s", name); return err })
	}
	hook("oldest", errDiskFull)
	hook("removed", nil)()
	removeLate := hook("removed by a newer one", nil)
	l.OnClose(func() error { removeLate(); panic("boom") })
	hook("newest", errNoRoute)
	l.Go(func(task *loop.Task) error {
		defer events.Add("task")
		return lingerThen(time.Minute, context.Canceled)(task)
	})
	testutil.Check(t, l.RunFor(time.Second))

	err := l.Close()
	testutil.ErrorIs(t, err, errDiskFull)
	testutil.ErrorIs(t, err, errNoRoute)
	wantPanicError(t, err, "boom")
	testutil.Check(t, l.Close())
	events.Want(t, "task", "newest", "oldest")
}

func TestCloseHookMayWaitInATaskAndAddHooks(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	l.OnClose(func() error {
		l.Go(func(task *loop.Task) error {
			defer events.Add("flushed")
			return lingerThen(time.Second, nil)(task)
		})
		l.OnClose(func() error { events.Add("added"); return nil })
		return nil
	})
	testutil.Check(t, l.Close())
	events.Want(t, "flushed", "added")
	wantVirtualTime(t, l, time.Second)
}

func TestDuringCloseOnlyTheTimersOfTasksFire(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	l.CallLater(0, events.Func("set before"))
	testutil.Check(t, l.Post(events.Func("posted")))
	l.Go(func(task *loop.Task) error { // has not started when Close begins
		events.Add("%v", task.Checkpoint())
		events.Add("%v", l.Post(events.Func("posted too late")))
		l.CallLater(0, events.Func("set during"))
		return task.Shield(func() error {
			events.Add("%v", task.Timeout(time.Second, task.Park))
			return l.After(time.Second).Wait(task)
		})
	})
	testutil.Check(t, l.Close())
	events.Want(t, "posted", "context canceled", "loop: closed", "deadline has elapsed")
	wantVirtualTime(t, l, 2*time.Second)
}

func TestCloseReturnsTheFailuresOfCleanUp(t *testing.T) {
	l := looptest.New(t)
	l.Go(lingerThen(time.Second, errDiskFull))
	testutil.Equal(t, l.Close(), errDiskFull)
}

func TestCloseFromTheLoopIsRefused(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		testutil.Equal(t, l.Close(), loop.ErrRunning)
		l.OnClose(func() error { testutil.Equal(t, l.Close(), loop.ErrRunning); return nil })
		testutil.Check(t, task.Sleep(time.Second))
	})
}

func TestClosedLoopStartsNoTask(t *testing.T) {
	l := looptest.New(t)
	testutil.Check(t, l.Close())
	f := l.Go(panicDeepInATask)
	testutil.Equal(t, l.RunTask(t.Context(), panicDeepInATask), loop.ErrClosed)
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		testutil.ErrorIs(t, testutil.Second(f.Await(task)), loop.ErrClosed)
	})
}

func TestCloseCancelsHelperJobsAndWaitsForThem(t *testing.T) {
	l := looptest.New(t, loop.WithCloseTimeout(longestDuration))
	ended := false
	loop.Offload(l, func(ctx context.Context) (int, error) {
		<-ctx.Done()
		time.Sleep(time.Millisecond)
		ended = true
		return 0, nil
	})
	testutil.Check(t, l.Close())
	testutil.Equal(t, ended, true)
}

func TestCloseNamesTheHelperJobThatItLeaves(t *testing.T) {
	l := looptest.New(t, loop.WithCloseTimeout(time.Millisecond))
	stuck := make(chan int)
	defer close(stuck)
	loop.Offload(l, func(context.Context) (int, error) { return <-stuck, nil })
	testutil.Contains(t, l.Close(), "left a goroutine", t.Name())
}

func TestCloseOutlivesACallbackThatKeepsQueueingItself(t *testing.T) {
	l := looptest.New(t)
	var again func()
	again = func() { l.CallSoon(again) }
	again()
	testutil.Check(t, l.Close())
}

func TestGoexitDuringCloseStillClosesTheLoop(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	l.OnClose(func() error { events.Add("hook"); return nil })
	l.OnClose(func() error { runtime.Goexit(); return nil })
	l.Go(func(*loop.Task) error { runtime.Goexit(); return nil })
	l.Go(lingerThen(time.Second, nil))
	testutil.Equal(t, testutil.OnGoroutine(func() { _ = l.Close() }), false)
	events.Want(t, "hook")
	wantVirtualTime(t, l, time.Second)
	testutil.Equal(t, l.RunOnce(), loop.ErrClosed)
}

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
	testutil.Contains(t, l.Close(), "1 of its tasks were unwound", t.Name())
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
	testutil.ErrorIs(t, l.Close(), loop.ErrClosed)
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
		cmd := testutil.Child(t, "^"+t.Name()+"$", inChild+"=1")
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

func TestCloseReportsASaveThatCameTooLateToStart(t *testing.T) {
	l := looptest.New(t, loop.WithCloseTimeout(0))
	l.Go(parkBehindAShield).OnDone(func(struct{}, error) {}) // uses up the timeout
	l.OnClose(func() error {
		l.Go(lingerThen(0, nil))
		loop.Spawn(l, func(*loop.Task) (int, error) { return 0, nil })
		l.Go(doNothingTask).OnDone(func(_ struct{}, err error) { testutil.ErrorIs(t, err, loop.ErrClosed) })
		return nil
	})
	err := l.Close()
	testutil.ErrorIs(t, err, loop.ErrClosed)
	testutil.Contains(t, err, "2 of its tasks were not started", t.Name())
}

func TestCloseEndsThoughHooksKeepAddingOthers(t *testing.T) {
	for _, each := range []int{1, 2} {
		l := looptest.New(t)
		var events testutil.Events
		var hook func() error
		hook = func() error {
			for range each {
				l.OnClose(hook)
			}
			return nil
		}
		l.OnClose(hook)
		(*loop.Local[env.Loop](l, nil)).AtClose(env.Files, func() error { events.Add("files"); return nil })
		testutil.Contains(t, l.Close(), "Close gave up", t.Name())
		events.Want(t, "files")
	}
}

func TestEachStageOfCloseWaitsForTheTasksOfTheOneBefore(t *testing.T) {
	l := looptest.New(t)
	inner := *loop.Local[env.Loop](l, nil)
	var events testutil.Events
	for _, stage := range []env.Stage{env.Files, env.UserHooks, env.Leftovers, env.SocketsAndChildren, env.Goroutines} {
		inner.AtClose(stage, func() error {
			events.Add("stage %d", stage)
			l.Go(func(task *loop.Task) error {
				defer events.Add("task %d", stage)
				return lingerThen(time.Second, nil)(task)
			})
			return nil
		})
	}
	inner.AtClose(env.SocketsAndChildren, func() error {
		l.OnClose(func() error { events.Add("late hook"); return nil })
		inner.AddCloseError(errDiskFull)
		return nil
	})
	testutil.Equal(t, l.Close(), errDiskFull)
	events.Want(t, "stage 0", "task 0", "stage 1", "task 1", "stage 2", "task 2", "late hook", "stage 3", "task 3", "stage 4", "task 4")
}

func TestClosingIsTrueOnceCloseHasBegun(t *testing.T) {
	l := testutil.Must(loop.New())
	var events testutil.Events
	note := func() { events.Add("%t %t", l.Closing(), l.Closed()) }
	note()
	l.CallSoon(note)
	testutil.Check(t, l.Close())
	note()
	events.Want(t, "false false", "true false", "true true")
}
