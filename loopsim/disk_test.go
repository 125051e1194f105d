package loopsim_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestDiskLatency(t *testing.T) {
	w := loopsim.New(1)
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		timeOf := func(call func() error) time.Duration {
			start := elapsed(task)
			testutil.Check(t, call())
			return elapsed(task) - start
		}
		f := testutil.Must(loopfs.Create(task, "f"))
		for range 100 {
			if d := timeOf(f.Sync); d < ms || d > 10*ms {
				t.Errorf("a Sync took %v", d)
			}
		}
		w.SetDiskLatency(time.Second, time.Second)
		testutil.Equal(t, timeOf(f.Sync), time.Second)
		testutil.Equal(t, timeOf(func() error { return loopfs.SyncDir(task, "/") }), time.Second)
		testutil.Equal(t, timeOf(f.Close), 10*ms)
		return nil
	})
}

func TestDiskErrors(t *testing.T) {
	w := loopsim.New(1)
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		f, p := testutil.Must(loopfs.Create(task, "f")), []byte("x")
		w.SetDiskErrors("client", 1)
		for _, err := range []error{
			testutil.Second(f.Write(p)), testutil.Second(f.WriteAt(p, 0)), f.Truncate(1),
			testutil.Second(f.Read(p)), testutil.Second(f.ReadAt(p, 0)), f.Sync(), loopfs.SyncDir(task, "."),
			testutil.Second(loopfs.Create(task, "g")), testutil.Second(loopfs.ReadFile(task, "f")),
			testutil.Second(loopfs.ReadDir(task, ".")), testutil.Second(loopfs.Stat(task, "f")),
			loopfs.Rename(task, "f", "g"), loopfs.Remove(task, "f"), loopfs.MkdirAll(task, "d", 0o755),
		} {
			testutil.Equal[error](t, errors.Unwrap(err), syscall.EIO)
		}
		testutil.Equal(t, tree(w.Disk("client")), "f=")
		w.SetDiskErrors("client", 0.25)
		failed := 0
		for range 1000 {
			if loopfs.SyncDir(task, ".") != nil {
				failed++
			}
		}
		if failed < 200 || failed > 300 {
			t.Errorf("%d of 1000 syncs failed, want about 250", failed)
		}
		return nil
	})
}

func TestAFullDisk(t *testing.T) {
	w, boots := loopsim.New(1), 0
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		boots++
		if boots == 2 { // the Kill has closed the removed file
			return loopfs.WriteFile(task, "h", []byte("0123456789"), 0o644)
		}
		f := testutil.Must(loopfs.Create(task, "f"))
		testutil.Check(t, f.Truncate(7))
		n, err := f.WriteAt([]byte("abcdef"), 6)
		testutil.Equal(t, fmt.Sprint(n, err), "4 write f: no space left on device")
		testutil.Must(f.Write([]byte("012345")))
		testutil.Equal(t, tree(w.Disk("server")), "f=012345abcd")
		testutil.Check(t, loopfs.Remove(task, "f"))
		return loopfs.WriteFile(task, "h", []byte("x"), 0o644)
	})
	w.SetDiskSize("server", 10)
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		sleep(task, time.Second)
		testutil.Equal(t, w.Up("server"), false)
		w.Restart("server")
		return task.Sleep(time.Second)
	})
	testutil.Equal(t, tree(w.Disk("server")), "h=0123456789")
}

func TestDiskIsACopyOfOneHostsFiles(t *testing.T) {
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		runCommands(t, task, "mkdir /d/e; create d/a; create /../b")
		sleep(task, time.Minute)
		return loopfs.WriteFile(task, "b", []byte("never synced"), 0o644)
	})
	var early fs.FS
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		sleep(task, time.Second)
		early = w.Disk("server")
		return task.Sleep(time.Hour)
	})
	w.Crash("server") // after Run it does nothing
	testutil.Check(t, fstest.TestFS(early, "d/a", "d/e", "b"))
	testutil.Equal(t, tree(early), "b=/../b d/ d/a=d/a d/e/")
	testutil.Equal(t, tree(w.Disk("server")), "b=never synced d/ d/a=d/a d/e/")
	testutil.Equal(t, tree(w.Disk("client")), "")
}

func TestOneHostsDiskDoesNotMoveAnothers(t *testing.T) {
	finishedAt := func(clientSyncs int) (at time.Duration) {
		w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
			runCommands(t, task, "create a; create b; sync .")
			at = elapsed(task)
			return nil
		})
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			for range clientSyncs {
				runCommands(t, task, "sync .")
			}
			return task.Sleep(time.Second)
		})
		return at
	}
	testutil.Equal(t, finishedAt(0), finishedAt(5))
}

func TestTracesShowFileCalls(t *testing.T) {
	var out strings.Builder
	w := loopsim.New(1)
	w.SetTrace(&out)
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		runCommands(t, task, "create a; mv a b")
		testutil.ErrorIs(t, loopfs.Remove(task, "two\nlines"), fs.ErrNotExist)
		return nil
	})
	testutil.Contains(t, &out, "open a\n", "write a, 1 B\n", "sync a\n", "rename a -> b\n", `remove "two\nlines": no such file`)
}

func TestBadDiskSettingsPanic(t *testing.T) {
	w := loopsim.New(1)
	testutil.Panics(t, "SetDiskLatency", func() { w.SetDiskLatency(2, 1) })
	testutil.Panics(t, "probability", func() { w.SetDiskErrors("client", math.NaN()) })
	testutil.Panics(t, "negative", func() { w.SetDiskSize("client", -1) })
	testutil.Panics(t, "no host", func() { w.Disk("nobody") })
	testutil.Panics(t, "must stay up", func() { w.Kill("client") })
}

func TestAFileCallEndsDuringAStallAndReturnsAfterIt(t *testing.T) {
	var returnedAt time.Duration
	w := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		_, err := loopfs.Create(task, "f")
		returnedAt = elapsed(task)
		return err
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		w.Stall("server", time.Minute)
		sleep(task, time.Second)
		testutil.Equal(t, tree(w.Disk("server")), "f=")
		return task.Sleep(time.Hour)
	})
	testutil.Equal(t, returnedAt, time.Minute)
}

func TestUnsyncedWritesTakeBoundedMemory(t *testing.T) {
	run(t, loopsim.New(1), func(task *loop.Task, _ *loopnet.Network) error {
		f, block, before := testutil.Must(loopfs.Create(task, "f")), make([]byte, 33<<20), testutil.LiveHeap()
		for range 3 {
			testutil.Must(f.WriteAt(block, 0))
		}
		// It holds the cached block, the durable one, and one pending write of the three.
		if grown := testutil.LiveHeap() - before; grown > 110<<20 {
			t.Errorf("the heap grew by %d MiB", grown>>20)
		}
		runtime.KeepAlive(block)
		return nil
	})
}
