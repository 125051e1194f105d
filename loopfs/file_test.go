package loopfs_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/looptest"
)

func contents(task *loop.Task, name string) string {
	return string(testutil.Must(loopfs.ReadFile(task, name)))
}

func TestBadInputGivesTheErrorsOfPackageOS(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		testutil.Check(t, loopfs.MkdirAll(task, "dir", 0o755))
		f, closed := testutil.Must(loopfs.Create(task, "f")), testutil.Must(loopfs.Create(task, "closed"))
		testutil.Must(closed.Write([]byte("x")))
		testutil.Check(t, closed.Close())
		var missing *loopfs.File
		for want, err := range map[string]error{
			"open none: no such file or directory":     testutil.Second(loopfs.Open(task, "none")),
			"rename none g: no such file or directory": loopfs.Rename(task, "none", "g"),
			"open dir: is a directory":                 testutil.Second(loopfs.Create(task, "dir")),
			"read dir: is a directory":                 testutil.Second(loopfs.ReadFile(task, "dir")),
			"open f: not a directory":                  loopfs.SyncDir(task, "f"),
			"readat f: negative offset":                testutil.Second(f.ReadAt(make([]byte, 1), -1)),
			"writeat f: negative offset":               testutil.Second(f.WriteAt(make([]byte, 1), -1)),
			"truncate f: invalid argument":             f.Truncate(-1),
			"read closed: file already closed":         testutil.Second(closed.ReadAt(make([]byte, 1), 0)),
			"sync closed: file already closed":         closed.Sync(),
			"close closed: file already closed":        closed.Close(),
			"invalid argument":                         testutil.Second(missing.ReadAt(nil, 0)),
		} {
			testutil.Equal(t, fmt.Sprint(err), want)
		}
		testutil.ErrorIs(t, missing.Close(), fs.ErrInvalid)
	})
}

func TestHugeOffsetsCostAWorldNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	inWorld(t, 1, func(task *loop.Task, w *loopsim.World) {
		f, last := testutil.Must(loopfs.Create(task, "f")), make([]byte, 2)
		testutil.Must(f.WriteAt([]byte("x"), 1<<30))
		testutil.ErrorIs(t, testutil.Second(f.WriteAt([]byte("x"), math.MaxInt64)), syscall.EINVAL)
		testutil.Check(t, f.Truncate(math.MaxInt64))
		testutil.Must(f.WriteAt([]byte("y"), math.MaxInt64-1))
		testutil.Check(t, f.Sync())
		testutil.Must(f.ReadAt(last, math.MaxInt64-2))
		testutil.Equal(t, string(last), "\x00y")
		testutil.Equal(t, testutil.Must(fs.Stat(w.Disk("client"), "f")).Size(), math.MaxInt64)
		testutil.ErrorIs(t, testutil.Second(loopfs.ReadFile(task, "f")), syscall.EFBIG)
	})
	runtime.ReadMemStats(&after)
	if after.TotalAlloc-before.TotalAlloc > 1<<20 {
		t.Errorf("allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestCallsInACancelledScopeDoNothing(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		f := testutil.Must(loopfs.Create(task, "f"))
		testutil.Must(f.Write([]byte("old")))
		cancelled(task, func() {
			for _, err := range []error{
				testutil.Second(loopfs.Create(task, "f")),
				testutil.Second(f.Write([]byte("new"))),
				testutil.Second(f.ReadAt(make([]byte, 1), 0)),
				loopfs.WriteFile(task, "f", nil, 0o644),
				loopfs.ReplaceFile(task, "f", nil, 0o644),
				loopfs.Remove(task, "f"),
			} {
				testutil.Equal(t, err, context.Canceled)
			}
			testutil.Check(t, f.Close())
		})
		testutil.ErrorIs(t, f.Sync(), fs.ErrClosed)
		testutil.Equal(t, contents(task, "f"), "old")
	})
}

func TestCallsThatHaveBegunAreFinished(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		testutil.Check(t, task.Timeout(0, func() error { return loopfs.WriteFile(task, "a", []byte("one"), 0o644) }))
		testutil.Check(t, task.Timeout(0, func() error { return loopfs.ReplaceFile(task, "b", []byte("two"), 0o644) }))
		testutil.Equal(t, contents(task, "a")+contents(task, "b"), "onetwo")

		opening := loop.Spawn(task.Loop(), func(task *loop.Task) (*loopfs.File, error) { return loopfs.Open(task, "a") })
		task.Loop().CallSoon(func() { opening.Cancel() })
		testutil.Check(t, testutil.Must(opening.Await(task)).Close())
	})
}

func TestCallsOnOneFileKeepTheirOrder(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		l, f, want := task.Loop(), testutil.Must(loopfs.Create(task, "f")), ""
		testutil.Must(f.WriteAt([]byte("stale"), 0))
		for i := range 200 {
			l.Go(func(task *loop.Task) error {
				for range i % 130 { // so some tasks have just used up their budget of waits
					testutil.Check(t, task.Checkpoint())
				}
				want += fmt.Sprint(i, " ")
				return testutil.Second(fmt.Fprint(f, i, " "))
			})
		}
		read := loop.Spawn(l, func(*loop.Task) (string, error) {
			start := make([]byte, 5)
			_, err := f.ReadAt(start, 0)
			return string(start), err
		})
		testutil.Equal(t, testutil.Must(read.Await(task)), "0 1 2")
		testutil.Check(t, f.Close())
		testutil.Equal(t, contents(task, "f"), want)
	})
}

func TestMethodsOutsideATask(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		l, f := task.Loop(), testutil.Must(loopfs.Create(task, "f"))
		testutil.Must(f.Write([]byte("a")))
		l.CallSoon(func() { testutil.Equal(t, testutil.Second(f.ReadAt(make([]byte, 1), 0)), loopfs.ErrNoTask) })
		writing := l.Go(func(*loop.Task) error { return testutil.Second(f.Write([]byte("b"))) })
		l.CallSoon(func() {
			testutil.Equal(t, f.Sync(), loopfs.ErrNoTask)
			testutil.Check(t, f.Close())
			testutil.ErrorIs(t, f.Close(), fs.ErrClosed)
		})
		testutil.Must(writing.Await(task))
		testutil.ErrorIs(t, f.Sync(), fs.ErrClosed)
		testutil.Equal(t, contents(task, "f"), "ab")
	})
}

func TestACallWithATaskThatIsNotRunningPanicsAndDoesNothing(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		task.Loop().CallSoon(func() {
			testutil.Panics(t, "not the running one", func() { _ = loopfs.WriteFile(task, "f", nil, 0o644) })
		})
		testutil.Check(t, task.Yield())
		testutil.Check(t, loopfs.WriteFile(task, "f", nil, 0)) // it would wait its turn behind the first
		testutil.Equal(t, testutil.Must(loopfs.Stat(task, "f")).Mode(), 0)
	})
}

func TestReadingStarvesNoOtherTask(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		f, ran := testutil.Must(loopfs.Create(task, "f")), false
		testutil.Must(io.WriteString(f, "x"))
		task.Loop().CallSoon(func() { ran = true })
		for range 200 {
			testutil.Must(f.ReadAt(make([]byte, 1), 0))
		}
		testutil.Equal(t, ran, true)
	})
}

func TestFileCallsTakeNoTimeOnAFakeClock(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		l := task.Loop()
		l.CallLater(time.Nanosecond, func() {})
		for range 10 {
			testutil.Check(t, loopfs.ReplaceFile(task, "f", make([]byte, 1<<16), 0o644))
		}
		testutil.Equal(t, l.Clock().Elapsed(), 0)
		testutil.Check(t, task.Sleep(time.Hour))
	})
}

func TestSimulatedWriteAndSyncDoNotAllocate(t *testing.T) {
	inWorld(t, 1, func(task *loop.Task, _ *loopsim.World) {
		f, record := testutil.Must(loopfs.OpenFile(task, "f", os.O_WRONLY|os.O_CREATE, 0o644)), make([]byte, 100)
		testutil.Equal(t, testing.AllocsPerRun(100, func() {
			testutil.Must(f.WriteAt(record, 0))
			testutil.Check(t, f.Sync())
		}), 0)
	})
}

func TestFileCallsTakeNoTimeInABubble(t *testing.T) {
	t.Chdir(t.TempDir())
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		start := time.Now()
		err := task.Timeout(time.Nanosecond, func() error { return loopfs.ReplaceFile(task, "f", nil, 0o644) })
		testutil.Equal(t, time.Since(start), 0)
		return err
	})
}

func TestWriteAndSyncDoNotAllocateOnTheRealClock(t *testing.T) {
	t.Chdir(t.TempDir())
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		f, record := testutil.Must(loopfs.Create(task, "f")), make([]byte, 100)
		testutil.Equal(t, testing.AllocsPerRun(100, func() {
			testutil.Must(f.WriteAt(record, 0))
			testutil.Check(t, f.Sync())
		}), 0)
		return f.Close()
	}))
}
