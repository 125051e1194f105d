package loopsim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
)

// leaveUnsynced makes one change of each kind that a crash can undo, and leaves d/kept durable.
func leaveUnsynced(t *testing.T, task *loop.Task) {
	testutil.Check(t, loopfs.MkdirAll(task, "d", 0o755))
	testutil.Check(t, loopfs.SyncDir(task, "."))
	for _, name := range []string{"d/kept", "d/overwritten", "d/removed", "d/replaced", "d/source"} {
		testutil.Check(t, loopfs.ReplaceFile(task, name, []byte(name), 0o644))
	}
	testutil.Must(testutil.Must(loopfs.OpenFile(task, "d/overwritten", os.O_WRONLY, 0)).Write([]byte("new")))
	testutil.Check(t, loopfs.Remove(task, "d/removed"))
	testutil.Check(t, loopfs.Rename(task, "d/source", "d/replaced"))
	testutil.Must(loopfs.Create(task, "d/new\nline"))
}

func TestTheReportListsExactlyWhatACrashLost(t *testing.T) {
	losses := []struct{ name, line string }{
		{"d/new\nline", `"/d/new\nline" is gone: its name was not synced`},
		{"d/overwritten", "/d/overwritten lost writes that were not synced: it had 13 B, and has 13 B"},
		{"d/removed", "/d/removed is back: its removal was not synced"},
		{"d/replaced", "/d/replaced is an older file: its replacement was not synced"},
		{"d/source", "/d/source is back: its removal was not synced"},
	}
	read := func(disk fs.FS, name string) string { return fmt.Sprint(fs.ReadFile(disk, name)) }
	outcomes := map[string]bool{}
	for seed := range uint64(50) {
		w := New(seed)
		var before fs.FS
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			leaveUnsynced(t, task)
			before = w.Disk("server")
			w.Crash("server")
			return nil
		})
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Second) }))

		report, changed := w.log.Report(), 0
		for _, loss := range losses {
			lost := read(before, loss.name) != read(w.Disk("server"), loss.name)
			if strings.Contains(report, "  server    "+loss.line+"\n") != lost {
				t.Errorf("seed %d: %q changed: %v, but the report is:\n%s", seed, loss.name, lost, report)
			}
			outcomes[fmt.Sprint(loss.name, lost)] = true
			if lost {
				changed++
			}
		}
		testutil.Equal(t, strings.Count(report, "not synced"), changed)
	}
	testutil.Equal(t, len(outcomes), 2*len(losses))
}

// The retry, through another File, succeeds, so a report that blamed a missing sync would point away from the bug.
func TestTheReportBlamesAFailedSyncForWhatItDropped(t *testing.T) {
	outcomes := map[bool]bool{}
	for seed := range uint64(20) {
		w := New(seed)
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			f := testutil.Must(loopfs.Create(task, "log"))
			testutil.Check(t, loopfs.SyncDir(task, "."))
			testutil.Must(f.Write([]byte("entry")))
			w.SetDiskErrors("server", 1)
			testutil.Equal(t, errors.Is(f.Sync(), syscall.EIO), true)
			w.SetDiskErrors("server", 0)
			testutil.Check(t, testutil.Must(loopfs.Open(task, "log")).Sync())
			w.Crash("server")
			return nil
		})
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Second) }))

		report := w.log.Report()
		lost := string(testutil.Must(fs.ReadFile(w.Disk("server"), "log"))) != "entry"
		if strings.Contains(report, "/log lost writes after a failed sync: it had 5 B") != lost {
			t.Errorf("seed %d: the log changed: %v, but the report is:\n%s", seed, lost, report)
		}
		outcomes[lost] = true
	}
	testutil.Equal(t, len(outcomes), 2)
}
