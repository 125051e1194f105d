package loop_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestPostKeepsEachSendersOrder(t *testing.T) {
	const senders, each = 4, 5000
	r := newRig(t)
	var next [senders]int
	var wg sync.WaitGroup
	for sender := range senders {
		wg.Go(func() {
			for i := range each {
				r.post(func() {
					if next[sender] == i {
						next[sender]++
					}
				})
			}
		})
	}
	r.later(func() {
		wg.Wait()
		r.post(r.Stop)
	})
	r.untilStop()
	testutil.Equal(t, next, [senders]int{each, each, each, each})
}

func TestPostWakesTheLoopHoweverItSleeps(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) *rig{
		"nothing to wait for": func(t *testing.T) *rig { return newRig(t) },
		"paused clock":        func(t *testing.T) *rig { return fakeRig(t) },
		"timer": func(t *testing.T) *rig {
			r := newRig(t)
			r.CallLater(time.Hour, doNothing)
			return r
		},
		"grace": func(t *testing.T) *rig {
			r := fakeRig(t, loop.Autojump(), loop.Grace(time.Hour))
			r.CallLater(time.Hour, doNothing)
			r.socket(doNothing)
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := prepare(t)
			r.background()
			ran, giveUp := make(chan struct{}, 1), time.After(hangLimit)
			for i := range 2000 {
				r.post(func() { ran <- struct{}{} })
				select {
				case <-ran:
				case <-giveUp:
					t.Fatalf("post %d did not wake the loop", i)
				}
			}
		})
	}
}

func TestFullBacklogRefusesPostsButNotNotices(t *testing.T) {
	r := newRig(t, loop.WithPostLimit(2))
	r.post(r.log.Func("a"))
	r.post(r.log.Func("b"))
	err := r.Post(r.log.Func("refused"))
	testutil.ErrorIs(t, err, loop.ErrBacklog)
	testutil.Contains(t, err, "limit is 2")
	ring := r.Notice(r.log.Func("notice"))
	ring()
	ring()
	r.once("a", "b", "notice")
	ring()
	r.post(r.log.Func("c"))
	r.once("notice", "c")
}

func TestAcceptedPostRunsDuringCloseAtTheLatest(t *testing.T) {
	r := newRig(t)
	ring := r.Notice(r.log.Func("notice"))
	r.post(func() {
		r.log.Add("%v", r.Post(doNothing))
		ring()
	})
	testutil.Check(t, r.Close())
	testutil.Equal(t, r.Post(doNothing), loop.ErrClosed)
	ring()
	r.log.Want(t, "loop: closed", "notice")
}

func TestPostAHelpersResultAndCloseRace(t *testing.T) {
	for range 100 {
		r := newRig(t)
		r.socket(doNothing) // so that the loop sleeps on descriptors, which Close closes
		var accepted atomic.Int64
		var ran int64
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				for ; ; runtime.Gosched() {
					if err := r.Post(func() { ran++ }); err != nil {
						testutil.Equal(t, err, loop.ErrClosed)
						return
					}
					accepted.Add(1)
					r.Stop()
				}
			})
		}
		job := loop.Offload(r.Loop, func(context.Context) (int, error) { return 1, nil })
		r.untilStop()
		testutil.Check(t, r.Close())
		reused, other := testutil.SocketPair(t) // these take the poller's numbers
		wg.Wait()
		testutil.Equal(t, ran, accepted.Load())
		testutil.Equal(t, job.Ready(), true)
		for _, fd := range []int{reused, other} {
			testutil.ErrorIs(t, testutil.Second(unix.Read(fd, make([]byte, 8))), unix.EAGAIN)
		}
	}
}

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
