package loopsync_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

func TestSetEndsEveryWaitInOrderEvenIfClearFollows(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		var e loopsync.Event
		var events testutil.Events
		for i := range 3 {
			l.Go(func(task *loop.Task) error {
				events.Add("%d %v", i, e.Wait(task))
				return nil
			})
		}
		testutil.Check(t, task.Settle())
		events.Want(t)
		e.Set()
		e.Clear()
		testutil.Equal(t, task.Timeout(time.Second, func() error { return e.Wait(task) }), loop.ErrElapsed)
		events.Want(t, "0 <nil>", "1 <nil>", "2 <nil>")
	})
}

func TestEventStaysSet(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		var e loopsync.Event
		e.Set()
		e.Set()
		testutil.Check(t, errors.Join(e.Wait(task), e.Wait(task)))
	})
}

func TestEventThatTiesWithATimeoutIsSeen(t *testing.T) {
	for _, selecting := range []bool{false, true} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			var e loopsync.Event
			testutil.Equal(t, task.Timeout(time.Second, func() error {
				l.CallLater(time.Second, e.Set)
				if selecting {
					testutil.Must(task.Select(&e))
				}
				testutil.Equal(t, e.Wait(task), nil)
				return e.Wait(task)
			}), loop.ErrElapsed)
		})
	}
}

func TestSelectWaitsOnWhenAnEventIsClearedBeforeItResumes(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		var e loopsync.Event
		l.CallLater(time.Second, func() { e.Set(); e.Clear() })
		l.CallLater(time.Minute, e.Set)
		testutil.Must(task.Select(&e))
		testutil.Equal(t, l.Clock().Elapsed(), time.Minute)
	})
}
