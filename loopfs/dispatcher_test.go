package loopfs_test

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// newFIFO returns a name whose Open blocks, as on a disk that hangs, until the function has been called.
func newFIFO(t *testing.T) (name string, unblock func()) {
	name = filepath.Join(t.TempDir(), "fifo")
	testutil.Check(t, syscall.Mkfifo(name, 0o600))
	return name, func() {
		writer := testutil.Must(os.OpenFile(name, os.O_RDWR, 0))
		t.Cleanup(func() { testutil.Check(t, writer.Close()) })
	}
}

func TestTheLoopClosesFilesThatAreLeft(t *testing.T) {
	name := filepath.Join(t.TempDir(), "f")
	var f *loopfs.File
	before := testutil.OpenDescriptors()
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) (err error) {
		l := task.Loop()
		l.OnClose(func() error { // older than the file, so it is called later
			l.Go(func(task *loop.Task) error {
				return task.Shield(func() error { return testutil.Second(io.WriteString(f, "last words")) })
			})
			return nil
		})
		f, err = loopfs.Create(task, name)
		return err
	}))
	testutil.Equal(t, testutil.OpenDescriptors(), before)
	testutil.Equal(t, string(testutil.Must(os.ReadFile(name))), "last words")
	testutil.ErrorIs(t, f.Close(), fs.ErrClosed)
}

func TestCloseNamesACallThatOutlastsIt(t *testing.T) {
	fifo, unblock := newFIFO(t)
	before := testutil.OpenDescriptors()
	err := loop.Run(t.Context(), func(task *loop.Task) error {
		task.Loop().Go(func(task *loop.Task) error { return testutil.Second(loopfs.Open(task, fifo)) })
		return testutil.Second(loopfs.Create(task, fifo+".other"))
	}, loop.WithCloseTimeout(time.Millisecond))
	testutil.Contains(t, err, "left a goroutine: open", fifo)
	testutil.Equal(t, testutil.OpenDescriptors(), before)
	unblock() // TestMain checks that the helper ends, and closes what it opens
}

func TestFileCallsAndOffloadDoNotHoldEachOtherUp(t *testing.T) {
	fifo, unblock := newFIFO(t)
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		l, release := task.Loop(), make(chan struct{})
		job := func(context.Context) (struct{}, error) { return <-release, nil }
		blocked := loop.Offload(l, job)
		testutil.Must(loopfs.Stat(task, fifo))
		close(release)
		testutil.Must(blocked.Await(task))

		var opens []*loop.Future[struct{}]
		for range 100 { // more than there are helpers
			opens = append(opens, l.Go(func(task *loop.Task) error { return testutil.Second(loopfs.Open(task, fifo)) }))
		}
		testutil.Check(t, task.Sleep(time.Millisecond))
		testutil.Must(loop.Offload(l, job).Await(task))
		unblock()
		for _, open := range opens {
			testutil.Must(open.Await(task))
		}
		return nil
	}, loop.WithHelperLimits(1, 1)))
}
