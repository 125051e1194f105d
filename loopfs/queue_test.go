package loopfs_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopsim"
)

// together starts a task for each call, in order, and waits for them all.
func together(task *loop.Task, calls ...func(*loop.Task) error) error {
	return task.Group(func(g *loop.Group) error {
		for _, call := range calls {
			g.Go(call)
		}
		return nil
	})
}

func replacing(name, data string) func(*loop.Task) error {
	return func(task *loop.Task) error { return loopfs.ReplaceFile(task, name, []byte(data), 0o644) }
}

func writing(name, data string) func(*loop.Task) error {
	return func(task *loop.Task) error { return loopfs.WriteFile(task, name, []byte(data), 0o644) }
}

func renaming(from, to string) func(*loop.Task) error {
	return func(task *loop.Task) error { return loopfs.Rename(task, from, to) }
}

func TestCallsThatChangeOneNameKeepTheirOrder(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		for range 5 {
			testutil.Check(t, together(task, replacing("f", newData), replacing("./f", "2"), writing(".//f", "3")))
			testutil.Equal(t, contents(task, "f"), "3")

			testutil.Check(t, together(task, replacing("a", "A"), replacing("b", "B"),
				renaming("a", "c"), renaming("b", "a"), renaming("c", "c"), renaming("c", "b")))
			testutil.Equal(t, contents(task, "a")+contents(task, "b"), "BA")

			testutil.Check(t, together(task,
				replacing("f", "4"), func(task *loop.Task) error { return testutil.Second(loopfs.Create(task, "f")) },
				replacing("a", "5"), func(task *loop.Task) error { return loopfs.Remove(task, "a") }))
			testutil.Equal(t, contents(task, "f"), "")
			testutil.ErrorIs(t, testutil.Second(loopfs.Stat(task, "a")), fs.ErrNotExist)
		}
	})
}

func TestRelativeAndAbsoluteNamesAreOne(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		absolute := testutil.Must(syscall.Getwd()) + "/f"
		testutil.Check(t, together(task, replacing("f", "older"), writing(absolute, "newer")))
		testutil.Equal(t, contents(task, "f"), "newer")
	})
}

func TestACallThatWaitsItsTurnCanBeCancelled(t *testing.T) {
	inWorld(t, 1, func(task *loop.Task, w *loopsim.World) {
		w.SetDiskLatency(time.Second, time.Second)
		f := testutil.Must(loopfs.Create(task, "file"))
		impatient := func(call func(*loop.Task) error) func(*loop.Task) error {
			return func(task *loop.Task) error {
				testutil.Equal(t, task.Timeout(time.Millisecond, func() error { return call(task) }), loop.ErrElapsed)
				return nil
			}
		}
		write := func(*loop.Task) error { return testutil.Second(f.Write([]byte("x"))) }
		testutil.Check(t, together(task,
			func(*loop.Task) error { return f.Sync() }, impatient(write), write,
			replacing("a", "first"), impatient(renaming("a", "b")), writing("b", "last")))
		testutil.Equal(t, contents(task, "file")+contents(task, "a")+contents(task, "b"), "xfirstlast")
	})
}

func TestACallBehindStuckOnesCanBeCancelled(t *testing.T) {
	fifo, unblock := newFIFO(t)
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		defer unblock()
		for range 64 {
			task.Loop().Go(func(task *loop.Task) error { return testutil.Second(loopfs.Open(task, fifo)) })
		}
		testutil.Check(t, task.Sleep(time.Millisecond))
		testutil.Equal(t, task.Timeout(time.Millisecond, func() error { return writing(fifo+".new", "x")(task) }), loop.ErrElapsed)
		return nil
	}))
	testutil.ErrorIs(t, testutil.Second(os.Stat(fifo+".new")), fs.ErrNotExist)
}

func TestThousandsOfWritesNeedFewDescriptors(t *testing.T) {
	var limit syscall.Rlimit
	testutil.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	low := limit
	low.Cur = 256
	testutil.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &low))
	defer func() { testutil.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		var calls []func(*loop.Task) error
		for i := range 300 {
			calls = append(calls, replacing(fmt.Sprint("r", i), "x"))
		}
		for i := range 3000 {
			calls = append(calls, writing(fmt.Sprint("w", i), "x"))
		}
		testutil.Check(t, together(task, calls...))
		testutil.Equal(t, len(testutil.Must(loopfs.ReadDir(task, "."))), len(calls))
	})
}
