package loopfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

var oldData, newData = strings.Repeat("old", 500), strings.Repeat("new", 700)

type replaceFunc = func(*loop.Task, string, []byte, fs.FileMode) error

// crashOutcomes crashes a host at every instant of a replace and just after it, and says what the crashes left.
func crashOutcomes(t *testing.T, replace replaceFunc) string {
	// A sync takes 1 ms and any other call 10 µs, so these fall between each two calls.
	var instants []time.Duration
	for i := range 3 * 10 {
		instants = append(instants, time.Duration(i/10)*time.Millisecond+time.Duration(5+i%10*10)*time.Microsecond)
	}
	outcomes := map[string]bool{}
	for seed := range uint64(12 * len(instants)) {
		w, returned := loopsim.New(seed), false
		w.SetDiskLatency(time.Millisecond, time.Millisecond)
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			testutil.Check(t, errors.Join(loopfs.MkdirAll(task, "d", 0o755), replaceBySteps(true, true)(task, "d/f", []byte(oldData), 0o644)))
			task.Loop().CallLater(instants[int(seed)%len(instants)], func() { w.Crash("server") })
			returned = replace(task, "d/f", []byte(newData), 0o644) == nil
			return nil
		})
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Second) }))
		state := map[string]string{oldData: "old", newData: "new"}[string(testutil.Must(fs.ReadFile(w.Disk("server"), "d/f")))]
		if state == "" {
			state = "torn"
		} else if returned {
			state += " after returning"
		}
		outcomes[state] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(outcomes)), ", ")
}

// replaceBySteps makes the calls of ReplaceFile, with or without each of its syncs.
func replaceBySteps(syncFile, syncDir bool) replaceFunc {
	return func(t *loop.Task, name string, data []byte, _ fs.FileMode) error {
		f, err := loopfs.Create(t, name+".tmp")
		err = errors.Join(err, testutil.Second(f.Write(data)))
		if syncFile {
			err = errors.Join(err, f.Sync())
		}
		err = errors.Join(err, f.Close(), loopfs.Rename(t, name+".tmp", name))
		if syncDir {
			err = errors.Join(err, loopfs.SyncDir(t, "d"))
		}
		return err
	}
}

func TestReplaceFileIsAtomicAndNeedsBothSyncs(t *testing.T) {
	const safe = "new, new after returning, old"
	testutil.Equal(t, crashOutcomes(t, loopfs.ReplaceFile), safe)
	testutil.Equal(t, crashOutcomes(t, replaceBySteps(true, true)), safe)
	testutil.Contains(t, crashOutcomes(t, replaceBySteps(false, true)), "torn")
	testutil.Contains(t, crashOutcomes(t, replaceBySteps(true, false)), "old after returning")
}

func names(task *loop.Task, dir string) string {
	return fmt.Sprint(testutil.Must(loopfs.ReadDir(task, dir)))
}

func TestReplaceFileLeavesOnlyItsFile(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		testutil.Check(t, loopfs.WriteFile(task, ".replace-1.tmp", []byte("another's"), 0o644))
		other := task.Loop().Go(func(task *loop.Task) error { return loopfs.ReplaceFile(task, "g", []byte(oldData), 0o600) })
		testutil.Check(t, loopfs.ReplaceFile(task, "f", []byte(newData), 0o600))
		testutil.Must(other.Await(task))
		testutil.Equal(t, contents(task, "f")+contents(task, "g"), newData+oldData)
		testutil.Equal(t, testutil.Must(loopfs.Stat(task, "f")).Mode(), 0o600)

		testutil.Check(t, loopfs.MkdirAll(task, "dir", 0o755))
		testutil.ErrorIs(t, loopfs.ReplaceFile(task, "dir", nil, 0o600), fs.ErrExist)
		testutil.ErrorIs(t, loopfs.ReplaceFile(task, "none/f", nil, 0o600), fs.ErrNotExist)
		testutil.Equal(t, names(task, "."), "[- .replace-1.tmp d dir/ - f - g]")
		testutil.Equal(t, contents(task, ".replace-1.tmp"), "another's")
	})
}

func TestReplaceFileOnAFullDiskKeepsTheOldFile(t *testing.T) {
	inWorld(t, 1, func(task *loop.Task, w *loopsim.World) {
		w.SetDiskSize("client", 2000)
		testutil.Check(t, loopfs.ReplaceFile(task, "f", []byte(oldData), 0o644))
		testutil.ErrorIs(t, loopfs.ReplaceFile(task, "f", []byte(newData), 0o644), syscall.ENOSPC)
		testutil.Equal(t, contents(task, "f"), oldData)
		testutil.Equal(t, names(task, "/"), "[- f]")
	})
}
