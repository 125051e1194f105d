package loopwal_test

import (
	"os"
	"slices"
	"testing"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/harness"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopwal"
)

func TestMain(m *testing.M) {
	if name := os.Getenv(victimVariable); name != "" {
		appendUntilKilled(name)
	}
	testutil.Main(m)
}

var (
	onRealDisk  = harness.OnRealDisk
	onBothDisks = harness.OnBothDisks
	cancelled   = harness.Cancelled
)

func inWorld(t *testing.T, test func(*loop.Task, *loopsim.World)) {
	t.Helper()
	harness.InWorld(t, 1, test)
}

// A tappedDisk shows each call to tap, which may answer it in the disk's place.
type tappedDisk struct {
	disk.Disk
	tap func(*disk.Call) (answered bool)
}

func (d tappedDisk) Start(c *disk.Call) {
	if d.tap(c) {
		c.Done()
	} else {
		d.Disk.Start(c)
	}
}

// tapDisk is for a simulated process that has made no file call yet.
func tapDisk(task *loop.Task, tap func(*disk.Call) (answered bool)) {
	config := (*loop.Local[env.Loop](task.Loop(), nil)).Config()
	config.Disk = tappedDisk{config.Disk, tap}
}

func isSync(c *disk.Call) bool { return c.Op == disk.Sync || c.Op == disk.SyncDir }

func ignore([]byte) error { return nil }

func mustOpen(task *loop.Task) *loopwal.Log { return testutil.Must(loopwal.Open(task, "log", ignore)) }

func await(task *loop.Task, f *loop.Future[struct{}]) error { return testutil.Second(f.Await(task)) }

// appendAll appends records so that they share one sync, and waits for that.
func appendAll(task *loop.Task, log *loopwal.Log, records ...string) error {
	var last *loop.Future[struct{}]
	for _, record := range records {
		last = log.Append([]byte(record))
	}
	return await(task, last)
}

func rewrite(task *loop.Task, log *loopwal.Log, records ...string) error {
	return log.Rewrite(task, func(yield func([]byte) bool) {
		for _, record := range records {
			if !yield([]byte(record)) {
				return
			}
		}
	})
}

// replayed opens and closes the log. It spoils each slice, as a replay function may.
func replayed(task *loop.Task) (records []string, err error) {
	log, err := loopwal.Open(task, "log", func(record []byte) error {
		records = append(records, string(record))
		clear(record[:cap(record)])
		return nil
	})
	if err != nil {
		return records, err
	}
	return records, log.Close(task)
}

func wantRecords(t *testing.T, task *loop.Task, want ...string) {
	t.Helper()
	if got, err := replayed(task); err != nil || !slices.Equal(got, want) {
		t.Fatalf("replayed %.40q, %v; want %.40q", got, err, want)
	}
}

func readLog(task *loop.Task) []byte { return testutil.Must(loopfs.ReadFile(task, "log")) }

func writeLog(t *testing.T, task *loop.Task, file []byte) {
	t.Helper()
	testutil.Check(t, loopfs.WriteFile(task, "log", file, 0o600))
}

// abandon closes log, and puts its file back as a kill would have left it.
func abandon(t *testing.T, task *loop.Task, log *loopwal.Log) (file []byte) {
	t.Helper()
	file = readLog(task)
	testutil.Check(t, log.Close(task))
	writeLog(t, task, file)
	return file
}
