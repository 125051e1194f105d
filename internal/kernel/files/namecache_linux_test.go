package files

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/testutil"
)

// runCached reports whether the call was made without a helper.
func runCached(op disk.Op, name string) bool {
	return new(nameCache).run(&disk.Call{Request: disk.Request{Op: op, Name: name}})
}

func TestReadFileStartsNoDiskIO(t *testing.T) {
	f := openCached(t, maxCachedRead)
	testutil.Equal(t, runCached(disk.ReadFile, f.Name()), true)
	evict(t, f)
	testutil.Equal(t, runCached(disk.ReadFile, f.Name()), false)
	testutil.Equal(t, cachedPages(t, f), 0)

	testutil.Must(f.ReadAt(make([]byte, 1), 0))
	before := cachedPages(t, f)
	testutil.Equal(t, runCached(disk.ReadFile, f.Name()), int64(before)*pageSize == maxCachedRead)
	testutil.Equal(t, cachedPages(t, f), before)
}

func TestWhatIsLeftToAHelper(t *testing.T) {
	large := openCached(t, maxCachedRead+1).Name()
	descriptors := testutil.OpenDescriptors()
	for name, statIsCached := range map[string]bool{
		large: true, filepath.Dir(large): true, "/proc/version": false, large + "/child": false, "": false, "a\x00b": false,
	} {
		testutil.Equal(t, runCached(disk.ReadFile, name), false)
		testutil.Equal(t, runCached(disk.Stat, name), statIsCached)
	}
	testutil.Equal(t, testutil.OpenDescriptors(), descriptors)
}

func TestAFIFOIsNotOpened(t *testing.T) {
	fifo := openCached(t, 1).Name() + ".fifo"
	testutil.Check(t, unix.Mkfifo(fifo, 0o600))
	events := testutil.Must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))
	defer unix.Close(events)
	testutil.Must(unix.InotifyAddWatch(events, fifo, unix.IN_OPEN))
	opened := func() bool { return testutil.Second(unix.Read(events, make([]byte, 1024))) == nil }
	testutil.Check(t, unix.Close(testutil.Must(unix.Open(fifo, unix.O_PATH, 0))))
	if opened() {
		t.Skip("this kernel reports an O_PATH descriptor as an open")
	}
	testutil.Equal(t, runCached(disk.ReadFile, fifo), false)
	testutil.Equal(t, runCached(disk.Stat, fifo), true)
	testutil.Equal(t, opened(), false)
}

func TestAFileWhoseSizeHasChangedIsLeftToAHelper(t *testing.T) {
	f := openCached(t, 100)
	for size, want := range map[int]int{99: 0, 100: 100, 101: 0} {
		testutil.Equal(t, len(readWhole(f.fd, size)), want)
	}
	testutil.Check(t, os.Remove(f.Name()))
	testutil.Equal(t, len(readWhole(f.fd, 100)), 100)
}
