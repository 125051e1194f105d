package loop_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

// runningBeside returns a loop that runs on another goroutine until the test ends.
func runningBeside(t *testing.T) *loop.Loop {
	l := testutil.Must(loop.New())
	ended := make(chan error)
	go func() { ended <- errors.Join(l.Run(context.WithoutCancel(t.Context())), l.Close()) }()
	t.Cleanup(func() {
		l.Stop()
		testutil.Check(t, <-ended)
	})
	return l
}

func submitTask(ctx context.Context, l *loop.Loop, fn func(*loop.Task) error) error {
	return testutil.Second(loop.Submit(ctx, l, func(task *loop.Task) (int, error) { return 0, fn(task) }))
}

// submitToIdleLoop returns once the submission is in l's backlog.
func submitToIdleLoop(ctx context.Context, l *loop.Loop, fn func(*loop.Task) error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- submitTask(ctx, l, fn) }()
	for l.Stats().Backlog == 0 {
		runtime.Gosched()
	}
	return result
}

func TestSubmitFromManyGoroutines(t *testing.T) {
	l := runningBeside(t)
	count := 0
	next := func(task *loop.Task) (int, error) {
		err := task.Yield()
		count++
		return count, err
	}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 100 {
				testutil.Must(loop.Submit(t.Context(), l, next))
			}
		})
	}
	wg.Wait()
	testutil.Equal(t, testutil.Must(loop.Submit(t.Context(), l, next)), 801)
}

func TestSubmitReturnsFailuresAndPanicsToTheCallerAlone(t *testing.T) {
	l := runningBeside(t)
	testutil.Equal(t, submitTask(t.Context(), l, sleepThen(1, errDiskFull)), errDiskFull)
	wantPanicError(t, submitTask(t.Context(), l, panicDeepInATask), "boom")
}

func TestSubmitCancelsAStartedTaskAndWaitsForIt(t *testing.T) {
	l := runningBeside(t)
	for _, result := range []error{nil, errDiskFull, context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := false
		testutil.Equal(t, submitTask(ctx, l, func(task *loop.Task) error {
			defer func() { ended = true }()
			cancel()
			return lingerThen(time.Millisecond, result)(task)
		}), result)
		testutil.Equal(t, ended, true)
	}
}

func TestSubmitSaysWhenItWasTheContextsDeadline(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	testutil.ErrorIs(t, submitTask(ctx, runningBeside(t), (*loop.Task).Park), context.DeadlineExceeded)
}

func TestSubmitGivenUpBeforeItStartsNeverRuns(t *testing.T) {
	l := looptest.New(t)
	ctx, cancel := context.WithCancel(t.Context())
	unwanted := func(*loop.Task) error { t.Error("the task ran"); return nil }
	result := submitToIdleLoop(ctx, l, unwanted)
	cancel()
	testutil.Equal(t, <-result, context.Canceled)
	testutil.Equal(t, submitTask(ctx, l, unwanted), context.Canceled)
	testutil.Check(t, l.RunFor(time.Second))
}

func TestCloseAnswersEverySubmit(t *testing.T) {
	l := looptest.New(t)
	result := submitToIdleLoop(t.Context(), l, (*loop.Task).Park)
	testutil.Check(t, l.Close())
	testutil.Equal(t, <-result, context.Canceled)
	testutil.Equal(t, submitTask(t.Context(), l, (*loop.Task).Park), loop.ErrClosed)
}

func TestSubmitFailsPastTheBacklogLimit(t *testing.T) {
	l := looptest.New(t, loop.WithPostLimit(1))
	testutil.Check(t, l.Post(func() {}))
	testutil.ErrorIs(t, submitTask(t.Context(), l, (*loop.Task).Park), loop.ErrBacklog)
}

func TestSubmitRacingItsContextRunsWhollyOrNotAtAll(t *testing.T) {
	l := runningBeside(t)
	for range 500 {
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		ran := false
		err := submitTask(ctx, l, func(task *loop.Task) error {
			_ = task.Park()
			ran = true
			return nil
		})
		testutil.Equal(t, ran, err == nil)
	}
}
