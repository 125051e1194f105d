package loop_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// runInSynctest runs main on a loop inside a plain synctest.Test.
func runInSynctest(t *testing.T, main func(*testing.T, *loop.Task) error, opts ...loop.Option) {
	synctest.Test(t, func(t *testing.T) {
		testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error { return main(t, task) }, opts...))
	})
}

func TestTimersFollowTheClockOfABubble(t *testing.T) {
	runInSynctest(t, func(t *testing.T, task *loop.Task) error {
		l, start := task.Loop(), time.Now()
		var events testutil.Events
		note := func() { events.Add("%v %v", time.Since(start), l.Since(start)) }
		l.CallLater(time.Minute, note)
		time.AfterFunc(time.Second, func() { testutil.Check(t, l.Post(note)) })
		loop.Offload(l, func(context.Context) (int, error) {
			time.Sleep(time.Hour)
			return 0, nil
		}).OnDone(func(int, error) { note() })
		testutil.Check(t, task.SleepUntil(start.Add(24*time.Hour)))
		note()
		events.Want(t, "1s 1s", "1m0s 1m0s", "1h0m0s 1h0m0s", "24h0m0s 24h0m0s")
		return nil
	})
}

func TestAWatchedDescriptorStopsTheClockOfABubble(t *testing.T) {
	a, b := testutil.SocketPair(t)
	defer time.AfterFunc(20*time.Millisecond, func() { testutil.Must(unix.Write(b, []byte("x"))) }).Stop()
	runInSynctest(t, func(t *testing.T, task *loop.Task) error {
		start, readAfter := time.Now(), time.Duration(-1)
		var watch *loop.Watch
		watch = testutil.Must(task.Loop().Watch(a, poller.Read, func(poller.Interest) {
			readAfter = time.Since(start)
			testutil.Check(t, watch.Close())
		}))
		testutil.Check(t, task.Sleep(time.Millisecond))
		testutil.Equal(t, readAfter, 0)
		return nil
	})
}

func TestAFakeClockKeepsItsOwnTimeInABubble(t *testing.T) {
	const pause = 5 * time.Millisecond
	clock := loop.NewFakeClock(loop.Autojump(), loop.Grace(pause))
	runInSynctest(t, func(t *testing.T, task *loop.Task) error {
		start := time.Now()
		wantRealPause := func(sleep time.Duration) {
			before := realtime.Now()
			testutil.Check(t, task.Sleep(sleep))
			if took := realtime.Now() - before; took < pause {
				t.Errorf("a sleep of %v took %v of real time", sleep, took)
			}
		}
		wantRealPause(time.Hour)
		testutil.Equal(t, clock.Elapsed(), time.Hour)
		release := task.Loop().Hold("the clock follows real time")
		wantRealPause(pause)
		release()
		clock.Resume()
		wantRealPause(pause)
		testutil.Equal(t, time.Since(start), 0)
		return nil
	}, loop.WithClock(clock))
}

func TestCloseTimesOutInABubbleWhoseClockIsStopped(t *testing.T) {
	a, _ := testutil.SocketPair(t)
	for _, clock := range []*loop.FakeClock{nil, loop.NewFakeClock()} {
		unwound := false
		runInSynctest(t, func(_ *testing.T, task *loop.Task) error {
			testutil.Must(task.Loop().Watch(a, poller.Read, func(poller.Interest) {}))
			task.Loop().Go(func(task *loop.Task) error {
				defer func() { unwound = true }()
				return task.Shield(task.Park)
			}).OnDone(func(_ struct{}, err error) { testutil.ErrorIs(t, err, loop.ErrClosed) })
			return task.Yield()
		}, loop.WithClock(clock), loop.WithCloseTimeout(5*time.Millisecond))
		testutil.Equal(t, unwound, true)
	}
}

func TestAStallHandlerDoesNotKeepABubbleFromIdling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := loop.WithStallHandler(time.Millisecond, func(stack []byte) { t.Errorf("a wait was reported:\n%s", stack) })
		testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
			return task.Sleep(100 * 365 * 24 * time.Hour)
		}, handler))
	})
}
