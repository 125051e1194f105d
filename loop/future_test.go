package loop_test

import (
	"context"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestFirstSettleWins(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		f, settle := loop.NewPromise[int](l)
		settle(1, nil)
		settle(2, errDiskFull)
		f.Cancel()
		for range 2 {
			testutil.Equal(t, testutil.Must(f.Await(task)), 1)
		}
	})
}

func TestCancellingAPromiseSettlesItAtOnce(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		f, settle := loop.NewPromise[int](l)
		f.Cancel()
		testutil.Equal(t, f.Ready(), true)
		settle(1, nil)
		n, err := f.Await(task)
		testutil.Equal(t, n, 0)
		testutil.Equal(t, err, context.Canceled)
	})
}

func TestCancelledAwaitLeavesTheFutureAlone(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		f := l.Go(sleepThen(time.Minute, nil))
		await := func() error { return testutil.Second(f.Await(task)) }
		testutil.Equal(t, task.Timeout(time.Second, await), loop.ErrElapsed)
		testutil.Check(t, await())
		wantVirtualTime(t, l, time.Minute)
	})
}

func TestOnDoneIsAlwaysQueued(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	f, settle := loop.NewPromise[int](l)
	f.OnDone(func(n int, err error) { events.Add("early %d %v", n, err) })
	settle(1, errDiskFull)
	f.OnDone(func(n int, err error) { events.Add("late %d %v", n, err) })
	events.Want(t)
	testutil.Check(t, l.RunOnce())
	events.Want(t, "early 1 disk full", "late 1 disk full")
}

func TestAwaitersResumeInTheOrderTheyCame(t *testing.T) {
	l := looptest.New(t)
	var events testutil.Events
	f, settle := loop.NewPromise[int](l)
	var waiters []*loop.Future[struct{}]
	for i := range 5 {
		waiters = append(waiters, l.Go(func(task *loop.Task) error {
			_, err := f.Await(task)
			events.Add("%d %v", i, err)
			return err
		}))
	}
	l.CallLater(1, waiters[0].Cancel)
	l.CallLater(1, waiters[2].Cancel)
	l.CallLater(2, func() { settle(0, nil) })
	testutil.Check(t, l.RunFor(time.Second))
	events.Want(t, "0 context canceled", "2 context canceled", "1 <nil>", "3 <nil>", "4 <nil>")
}

func TestResultThatTiesWithATimeoutIsDelivered(t *testing.T) {
	for _, resultFirst := range []bool{true, false} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			f, settle := loop.NewPromise[int](l)
			tm := l.CallLater(time.Second, func() { settle(1, nil) })
			err := task.Timeout(time.Second, func() error {
				if !resultFirst {
					tm.Reset(time.Second)
				}
				testutil.Equal(t, testutil.Must(f.Await(task)), 1)
				return task.Checkpoint()
			})
			testutil.Equal(t, err, loop.ErrElapsed) // the cancellation stayed set
		})
	}
}

func TestTaskThatAwaitsItsOwnFuturePanics(t *testing.T) {
	for name, wait := range map[string]func(*loop.Task, *loop.Future[int]){
		"Await":   func(task *loop.Task, f *loop.Future[int]) { _, _ = f.Await(task) },
		"WaitFor": func(task *loop.Task, f *loop.Future[int]) { _, _ = loop.WaitFor(task, 1, f) },
		"Select":  func(task *loop.Task, f *loop.Future[int]) { _, _ = task.Select(f) },
	} {
		t.Run(name, func(t *testing.T) {
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				var own *loop.Future[int]
				own = loop.Spawn(l, func(task *loop.Task) (int, error) {
					wait(task, own)
					return 0, nil
				})
				testutil.Contains(t, testutil.Second(own.Await(task)), "panic", "its own future")
			})
		})
	}
}
