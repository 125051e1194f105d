package loopfs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

func goShielded(l *loop.Loop, call func(*loop.Task) error) {
	l.Go(func(task *loop.Task) error { return task.Shield(func() error { return call(task) }) })
}

func TestCloseCountsTheWritesThatItDropsAndTruncatesNone(t *testing.T) {
	const writes, stuck = 900, 64
	fifo, unblock := newFIFO(t)
	defer unblock()
	name := func(i int) string { return filepath.Join(filepath.Dir(fifo), fmt.Sprint(i)) }
	for i := range writes {
		testutil.Check(t, os.WriteFile(name(i), []byte("old"), 0o644))
	}
	err := loop.Run(t.Context(), func(task *loop.Task) error {
		for range stuck - 1 {
			goShielded(task.Loop(), func(task *loop.Task) error { return testutil.Second(loopfs.Open(task, fifo)) })
		}
		first := task.Loop().Go(writing(name(0), "new")) // the last stuck call takes its place
		goShielded(task.Loop(), func(task *loop.Task) error { return testutil.Second(loopfs.Open(task, fifo)) })
		for i := 1; i < writes; i++ {
			goShielded(task.Loop(), writing(name(i), "new"))
		}
		return testutil.Second(first.Await(task))
	}, loop.WithCloseTimeout(time.Millisecond))
	testutil.Contains(t, err, fmt.Sprintf("gave up on %d of the file calls", stuck+writes-1))
	testutil.Equal(t, string(testutil.Must(os.ReadFile(name(0)))), "new")
	for i := 1; i < writes; i++ {
		testutil.Equal(t, string(testutil.Must(os.ReadFile(name(i)))), "old")
	}
}

// silentFIFO returns a name whose reads wait for ever, as on a mount that hangs.
func silentFIFO(t *testing.T) string {
	if runtime.GOOS == "darwin" {
		t.Skip("package os cannot interrupt a read of a FIFO here")
	}
	fifo, openWriter := newFIFO(t)
	openWriter()
	return fifo
}

func TestCloseEndsAReadThatWaitsForInput(t *testing.T) {
	fifo := silentFIFO(t)
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		f := testutil.Must(loopfs.Open(task, fifo))
		read := func(*loop.Task) error {
			testutil.ErrorIs(t, testutil.Second(f.Read(make([]byte, 1))), fs.ErrClosed)
			return nil
		}
		return together(task, read, read, func(task *loop.Task) error {
			return errors.Join(task.Sleep(time.Millisecond), f.Close())
		})
	}))
}

func TestRunEndsThoughMainIsQueuedBehindAReadThatHangs(t *testing.T) {
	fifo := silentFIFO(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := loop.Run(ctx, func(task *loop.Task) error {
		f := testutil.Must(loopfs.Open(task, fifo))
		task.Loop().Go(func(*loop.Task) error { return testutil.Second(f.Read(make([]byte, 1))) })
		testutil.Check(t, task.Sleep(time.Millisecond))
		cancel()
		return task.Shield(func() error { return testutil.Second(f.Stat()) })
	}, loop.WithCloseTimeout(time.Millisecond))
	testutil.Contains(t, err, fmt.Sprintf("stat %q", fifo))
}

func TestRunNamesAReadThatHangs(t *testing.T) {
	fifo := silentFIFO(t)
	for _, inMain := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		err := loop.Run(ctx, func(task *loop.Task) error {
			f := testutil.Must(loopfs.Open(task, fifo))
			read := func(*loop.Task) error {
				defer f.Close()
				cancel()
				return testutil.Second(f.Read(make([]byte, 1)))
			}
			if inMain {
				return together(task, read)
			}
			return testutil.Second(task.Loop().Go(read).Await(task))
		}, loop.WithCloseTimeout(time.Millisecond))
		cancel()
		testutil.Contains(t, err, fmt.Sprintf("read %q", fifo))
	}
}

func TestCloseDoesNotWaitAgainForACallThatRunTaskGaveUpOn(t *testing.T) {
	fifo := silentFIFO(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	l := testutil.Must(loop.New(loop.WithCloseTimeout(200 * time.Millisecond)))
	testutil.ErrorIs(t, l.RunTask(ctx, func(task *loop.Task) error {
		cancel()
		return testutil.Second(loopfs.ReadFile(task, fifo))
	}), loop.ErrClosed)
	// Had the close timeout run out, this task would not start.
	var late *loop.Future[struct{}]
	(*loop.Local[env.Loop](l, nil)).AtClose(env.Leftovers, func() error {
		late = l.Go(func(*loop.Task) error { return nil })
		return nil
	})
	err := l.Close()
	testutil.Contains(t, err, fmt.Sprintf("read %q", fifo))
	testutil.Equal(t, late.Ready() && !errors.Is(err, loop.ErrClosed), true)
}

func TestCloseEndsAWriteThatNobodyReads(t *testing.T) {
	fifo := silentFIFO(t)
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		f := testutil.Must(loopfs.OpenFile(task, fifo, os.O_WRONLY, 0))
		return together(task, func(*loop.Task) error {
			testutil.ErrorIs(t, testutil.Second(f.Write(make([]byte, 4<<20))), fs.ErrClosed)
			return nil
		}, func(*loop.Task) error { return f.Close() })
	}, loop.WithCloseTimeout(100*time.Millisecond)))
}

func TestCloseWaitsForAWriteThatIsReadSlowly(t *testing.T) {
	const size, closeTimeout = 1 << 20, 500 * time.Millisecond
	fifo := silentFIFO(t)
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		r, w := testutil.Must(loopfs.Open(task, fifo)), testutil.Must(loopfs.OpenFile(task, fifo, os.O_WRONLY, 0))
		return together(task,
			func(*loop.Task) error { return testutil.Second(w.Write(make([]byte, size))) },
			func(*loop.Task) error { return w.Close() },
			func(task *loop.Task) error {
				for range 16 {
					testutil.Check(t, task.Sleep(closeTimeout/10))
					testutil.Must(io.CopyN(io.Discard, r, size/16))
				}
				return nil
			})
	}, loop.WithCloseTimeout(closeTimeout)))
}
