package loopfs_test

import (
	"io/fs"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestALockIsExclusiveUntilClose(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		first, second := testutil.Must(loopfs.Create(task, "f")), testutil.Must(loopfs.Open(task, "f"))
		testutil.Check(t, first.Lock())
		testutil.Check(t, first.Lock())
		testutil.Check(t, testutil.Must(loopfs.Open(task, "f")).Close())
		testutil.ErrorIs(t, second.Lock(), loopfs.ErrLocked)
		testutil.Check(t, first.Close())
		testutil.ErrorIs(t, first.Lock(), fs.ErrClosed)
		testutil.Check(t, second.Lock())
	})
}

func TestALockEndsWithItsProcess(t *testing.T) {
	w, locked := loopsim.New(1), 0
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		testutil.Check(t, testutil.Must(loopfs.Create(task, "f")).Lock())
		locked++
		return task.Sleep(time.Hour)
	})
	testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		testutil.Check(t, task.Sleep(time.Second))
		w.Kill("server")
		w.Restart("server")
		return task.Sleep(time.Second)
	}))
	testutil.Equal(t, locked, 2)
}
