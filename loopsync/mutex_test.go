package loopsync_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

func TestMutexKeepsOthersOutAcrossWaits(t *testing.T) {
	l := looptest.New(t)
	var m loopsync.Mutex
	var events testutil.Events
	for _, name := range []string{"a", "b"} {
		l.Go(func(task *loop.Task) error {
			for range 2 {
				testutil.Check(t, m.Lock(task))
				events.Add("%s at %v", name, l.Clock().Elapsed())
				testutil.Check(t, task.Sleep(time.Second))
				m.Unlock()
			}
			return nil
		})
	}
	testutil.Check(t, l.RunFor(time.Minute))
	events.Want(t, "a at 0s", "b at 1s", "a at 2s", "b at 3s")
	testutil.Panics(t, "unlocked Mutex", m.Unlock)
}
