package loop_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestOffloadDeliversEveryWayAJobCanEnd(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.task(func(task *loop.Task) error {
		run := func(job func() (int, error)) (int, error) {
			return loop.Offload(r.Loop, func(context.Context) (int, error) { return job() }).Await(task)
		}
		testutil.Equal(t, fmt.Sprint(run(func() (int, error) { return 7, nil })), "7 <nil>")
		testutil.Equal(t, fmt.Sprint(run(func() (int, error) { return 3, io.EOF })), "3 EOF")
		for text, end := range map[string]func(){"panicWithEOF": panicWithEOF, "Goexit": runtime.Goexit} {
			_, err := run(func() (int, error) {
				end()
				return 0, nil
			})
			testutil.Contains(t, err, text)
		}
		return nil
	})
	testutil.Equal(t, r.Stats().Jobs, 0)
}

func TestJobPanicThatNobodyWaitsForIsReported(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		r := newRig(t)
		job := loop.Offload(r.Loop, func(context.Context) (int, error) { panic(io.EOF) })
		if cancelled {
			job.Cancel()
		}
		testutil.ErrorIs(t, r.Run(t.Context()), io.EOF)
	}
}

func TestHelperLimitsQueueJobsInOrderAndThenRefuse(t *testing.T) {
	r := newRig(t, loop.WithHelperLimits(1, 3), loop.WithPostLimit(1))
	r.post(doNothing) // a full backlog must not lose a result
	var ran testutil.Events
	var jobs []*loop.Future[int]
	for i := range 5 {
		jobs = append(jobs, loop.Offload(r.Loop, func(context.Context) (int, error) {
			ran.Add("%d", i)
			return i, nil
		}))
	}
	testutil.Equal(t, r.Stats().Jobs, 4)
	jobs[2].Cancel()
	r.task(func(task *loop.Task) error {
		for _, job := range jobs {
			r.log.Add("%s", fmt.Sprint(job.Await(task)))
		}
		return nil
	})
	ran.Want(t, "0", "1", "3")
	r.log.Want(t, "0 <nil>", "1 <nil>", "0 context canceled", "3 <nil>", "0 loop: backlog is full: the limit is 3 queued helper jobs")
}

func TestCancelledJobSettlesAtOnceAndStaysBusyUntilItReturns(t *testing.T) {
	r := fakeRig(t, loop.Autojump(), loop.FreezeWhileBusy())
	finish := make(chan struct{})
	job := loop.Offload(r.Loop, func(ctx context.Context) (int, error) {
		<-ctx.Done()
		<-finish
		return 7, nil
	})
	job.OnDone(func(n int, err error) { r.log.Add("%d %v", n, err) })
	job.Cancel()
	r.CallLater(time.Second, r.Stop)
	r.once("0 context canceled")
	r.once()
	r.wantElapsed(0)
	close(finish)
	r.untilStop()
}

func TestJobsContextHasTheRunsValuesAndEndsWithClose(t *testing.T) {
	type key struct{}
	r := newRig(t)
	var seen any
	testutil.Check(t, r.RunTask(context.WithValue(t.Context(), key{}, "value"), func(*loop.Task) error {
		loop.Offload(r.Loop, func(ctx context.Context) (int, error) {
			<-ctx.Done()
			seen = ctx.Value(key{})
			return 0, ctx.Err()
		})
		return nil
	}))
	testutil.Check(t, r.Close())
	testutil.Equal[any](t, seen, "value")
	late := loop.Offload(r.Loop, func(context.Context) (int, error) { panic("ran on a closed loop") })
	testutil.Equal(t, late.Ready(), true)
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		testutil.Equal(t, testutil.Second(late.Await(task)), loop.ErrClosed)
	})
}
