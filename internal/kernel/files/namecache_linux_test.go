package files

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
)

// inCachedDir enters a directory with a cached file "f", and skips the test unless the loop can read that.
func inCachedDir(t *testing.T, size int64) (*osFile, *nameCache) {
	f, names := openCached(t, size), new(nameCache)
	t.Chdir(filepath.Dir(f.Name()))
	data := names.readFile("f")
	if names.unsupported {
		t.Skip("the kernel cannot refuse to open a FIFO")
	}
	testutil.Equal(t, int64(len(data)), size)
	return f, names
}

func TestReadFileStartsNoDiskIO(t *testing.T) {
	f, names := inCachedDir(t, maxCachedRead)
	evict(t, f)
	testutil.Equal(t, len(names.readFile("f")), 0)
	testutil.Equal(t, cachedPages(t, f), 0)

	testutil.Must(f.ReadAt(make([]byte, 1), 0))
	before := cachedPages(t, f)
	names.readFile("f")
	testutil.Equal(t, cachedPages(t, f), before)
}

func TestFilesThatAreLeftToAHelper(t *testing.T) {
	_, names := inCachedDir(t, 1)
	testutil.Check(t, os.WriteFile("large", make([]byte, maxCachedRead+1), 0o600))
	testutil.Check(t, os.WriteFile("empty", nil, 0o600))
	testutil.Check(t, os.Symlink("/proc/version", "elsewhere"))
	descriptors := testutil.OpenDescriptors()
	for _, name := range []string{"large", "empty", "elsewhere", "missing", ".", "f/child", "", "a\x00b"} {
		testutil.Equal(t, names.readFile(name) == nil, true)
		testutil.Equal(t, len(names.readFile("f")), 1)
	}
	testutil.Equal(t, testutil.OpenDescriptors(), descriptors)
	t.Chdir("/proc")
	testutil.Equal(t, names.beginsLocally("version"), false)
}

func TestReadFileOpensNoFIFOOnTheLoop(t *testing.T) {
	_, names := inCachedDir(t, 1)
	testutil.Check(t, unix.Mkfifo("fifo", 0o600))
	events := testutil.Must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))
	defer func() { testutil.Check(t, unix.Close(events)) }()
	testutil.Must(unix.InotifyAddWatch(events, "fifo", unix.IN_OPEN))
	testutil.Equal(t, names.readFile("fifo") == nil, true)
	testutil.ErrorIs(t, testutil.Second(unix.Read(events, make([]byte, 1024))), unix.EAGAIN)
}
