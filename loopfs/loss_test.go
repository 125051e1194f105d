package loopfs_test

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// withFile runs the calls on a new file "f", and returns their errors.
func withFile(flag int, calls func(*loopfs.File) error) func(*loop.Task) error {
	return func(task *loop.Task) error {
		f, err := loopfs.OpenFile(task, "f", os.O_WRONLY|os.O_CREATE|flag, 0o644)
		if err != nil {
			return err
		}
		return errors.Join(calls(f), f.Close(), loopfs.SyncDir(task, "."))
	}
}

// then makes the calls in order, until one fails.
func then(calls ...func(*loop.Task) error) func(*loop.Task) error {
	return func(task *loop.Task) error {
		for _, call := range calls {
			if err := call(task); err != nil {
				return err
			}
		}
		return nil
	}
}

// Each program runs on a disk that fails at random, and is sometimes too small. Then
// the power goes. If the program saw no error, the file must hold what it wrote.
func TestEveryLossIsReported(t *testing.T) {
	data := []byte(newData)
	syncDir := func(task *loop.Task) error { return loopfs.SyncDir(task, ".") }
	for name, c := range map[string]struct {
		program    func(*loop.Task) error
		file, want string
	}{
		"Write": {withFile(0, func(f *loopfs.File) error {
			return errors.Join(testutil.Second(f.Write(data)), f.Sync())
		}), "f", newData},
		"WriteAt": {withFile(0, func(f *loopfs.File) error {
			return errors.Join(testutil.Second(f.WriteAt(data, 0)), f.Sync())
		}), "f", newData},
		"O_SYNC": {withFile(os.O_SYNC, func(f *loopfs.File) error { return testutil.Second(f.Write(data)) }), "f", newData},
		"a retried Sync": {withFile(0, func(f *loopfs.File) error {
			_, err := f.Write(data)
			_ = f.Sync()
			return errors.Join(err, f.Sync())
		}), "f", newData},
		"Truncate": {withFile(0, func(f *loopfs.File) error {
			return errors.Join(testutil.Second(f.Write(data)), f.Truncate(3), f.Sync())
		}), "f", "new"},
		"WriteFile":   {then(writing("f", newData), withFile(0, (*loopfs.File).Sync)), "f", newData},
		"ReplaceFile": {then(replacing("f", "old"), replacing("f", newData)), "f", newData},
		"Rename":      {then(replacing("f", newData), renaming("f", "g"), syncDir), "g", newData},
		"Remove": {then(replacing("f", newData), func(task *loop.Task) error {
			return loopfs.Remove(task, "f")
		}, syncDir), "f", ""},
		"MkdirAll": {then(func(task *loop.Task) error {
			return loopfs.MkdirAll(task, "var/app", 0o755)
		}, replacing("var/app/f", newData)), "var/app/f", newData},
	} {
		t.Run(name, func(t *testing.T) {
			failed := map[bool]bool{}
			for seed := range uint64(100) {
				w := loopsim.New(seed)
				var err error
				w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
					w.SetDiskErrors("server", 0.1)
					if seed%10 == 0 {
						w.SetDiskSize("server", 1000)
					}
					err = c.program(task)
					w.Crash("server")
					return nil
				})
				testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Second) }))
				failed[err != nil] = true
				got, _ := fs.ReadFile(w.Disk("server"), c.file)
				if err == nil && string(got) != c.want {
					t.Fatalf("seed %d: no call failed, but %s has %d B of %d", seed, c.file, len(got), len(c.want))
				} else if err != nil && !errors.Is(err, syscall.EIO) && !errors.Is(err, syscall.ENOSPC) {
					t.Fatalf("seed %d: the error hides its cause: %v", seed, err)
				}
			}
			testutil.Equal(t, len(failed), 2)
		})
	}
}

func TestAFailedSyncStaysFailedUntilTheFileIsReopened(t *testing.T) {
	inWorld(t, 1, func(task *loop.Task, w *loopsim.World) {
		f := testutil.Must(loopfs.Create(task, "f"))
		w.SetDiskErrors("client", 1)
		failing := func(*loop.Task) error {
			testutil.ErrorIs(t, f.Sync(), syscall.EIO)
			w.SetDiskErrors("client", 0)
			return nil
		}
		testutil.Check(t, together(task, failing, failing, failing))
		testutil.ErrorIs(t, f.Sync(), syscall.EIO)
		testutil.Check(t, f.Close())
		testutil.ErrorIs(t, f.Sync(), fs.ErrClosed)
		testutil.Check(t, testutil.Must(loopfs.Create(task, "f")).Sync())
	})
}

// killAt runs program on a host, kills that after the given time, and restarts it, once for each time.
func killAt(t *testing.T, w *loopsim.World, program func(*loop.Task) error, times ...time.Duration) {
	w.SetDiskLatency(time.Millisecond, time.Millisecond)
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error { return program(task) })
	testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		for _, d := range times {
			testutil.Check(t, task.Sleep(d))
			w.Kill("server")
			w.Restart("server")
		}
		defer w.Crash("server")
		return task.Sleep(time.Second)
	}))
}

func TestMkdirAllSyncsWhatAKilledProcessMade(t *testing.T) {
	for seed := range uint64(200) {
		w := loopsim.New(seed)
		killAt(t, w, func(task *loop.Task) error { return loopfs.MkdirAll(task, "a/b/c", 0o755) }, time.Duration(seed)*25*time.Microsecond)
		testutil.Must(fs.Stat(w.Disk("server"), "a/b/c"))
	}
}
