package loop_test

import (
	"context"
	"runtime"
	"testing"
	"time"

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
