package files

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
)

// openCached returns a new file of zeros that the loop can read. It skips the test if there is no such thing.
func openCached(t *testing.T, size int64) *osFile {
	name := filepath.Join(t.TempDir(), "f")
	testutil.Check(t, os.WriteFile(name, make([]byte, size), 0o600))
	f := testutil.Must(osFS{}.OpenFile(name, os.O_RDONLY, 0)).(*osFile)
	t.Cleanup(func() { testutil.Check(t, f.Close()) })
	if !f.ReadAtCached(make([]byte, 1), 0) && !f.usable || !f.local {
		t.Skip("the kernel lacks cachestat or statmount, or the file system is not local or lacks RWF_NOWAIT")
	}
	return f
}

func cachedPages(t *testing.T, f *osFile) uint64 {
	var stat unix.Cachestat_t
	testutil.Check(t, unix.Cachestat(uint(f.fd), &unix.CachestatRange{}, &stat, 0))
	return stat.Cache
}

func evict(t *testing.T, f *osFile) {
	testutil.Check(t, f.Sync())
	testutil.Check(t, unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED))
	if cachedPages(t, f) > 0 {
		t.Skip("the file system keeps its files in memory")
	}
}

func TestCachedReadsStartNoDiskIO(t *testing.T) {
	const size = 4 << 20
	p, sink := make([]byte, pageSize), testutil.Must(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	defer sink.Close()
	for name, read := range map[string]func(f *osFile, off int64) (done bool){
		"ReadAt": func(f *osFile, off int64) bool { return f.ReadAtCached(p, off) },
		"Read":   func(f *osFile, _ int64) bool { return testutil.Must(f.ReadCached(p)) == len(p) },
		"sendfile": func(f *osFile, _ int64) bool {
			fd, ok := f.PrepareSend(len(p))
			return ok && testutil.Must(unix.Sendfile(int(sink.Fd()), fd, nil, len(p))) == len(p)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := openCached(t, size)
			testutil.Equal(t, read(f, 0), true)
			testutil.Must(f.Seek(0, io.SeekStart))
			testutil.Equal(t, f.ReadAtCached(p, 0), true) // so that it remembers the file as cached
			evict(t, f)
			// A scan meets both missing pages and the marks that read-ahead leaves on cached ones.
			for off := int64(0); off < size; off += pageSize {
				before := cachedPages(t, f)
				done := read(f, off)
				if after := cachedPages(t, f); after > before {
					t.Fatalf("at offset %d it began to read %d pages", off, after-before)
				}
				if !done && name == "ReadAt" {
					testutil.Must(f.ReadAt(p, off))
				} else if !done {
					testutil.Must(f.Read(p))
				}
			}
		})
	}
}

func TestCachedReadsDoNotAllocate(t *testing.T) {
	f, p := openCached(t, 1<<20), make([]byte, pageSize)
	testutil.Equal(t, testing.AllocsPerRun(10, func() {
		testutil.Equal(t, f.ReadAtCached(p, 1), true)
		testutil.Equal(t, testutil.Must(f.ReadCached(p)), len(p))
	}), 0)
}

func TestLargeReadsAreLeftToAHelper(t *testing.T) {
	f, p := openCached(t, 1<<20), make([]byte, maxCachedRead+1)
	testutil.Equal(t, f.ReadAtCached(p, 0), false)
	testutil.Equal(t, testutil.Must(f.ReadCached(p)), 0)
	testutil.Equal(t, testutil.Must(f.ReadCached(p[1:])), maxCachedRead)
}

func TestPagesThatTheDiskIsFillingAreNotSent(t *testing.T) {
	const size = 128 << 10
	f, p := openCached(t, size), make([]byte, size)
	for range 20 {
		evict(t, f)
		testutil.Check(t, unix.Fadvise(f.fd, 0, size, unix.FADV_WILLNEED))
		if _, ok := f.PrepareSend(size); ok {
			testutil.Equal(t, f.read(p, 0), size)
		}
		testutil.Must(f.ReadAt(p, 0))
	}
}

func TestOnlyReadAtIsTriedOnAFileSystemThatIsNotLocal(t *testing.T) {
	f, p := openCached(t, 1<<20), make([]byte, pageSize)
	f.local = false
	testutil.Equal(t, testutil.Must(f.ReadCached(p)), 0)
	testutil.Equal(t, f.Unsent(), 0)
	testutil.Equal(t, f.ReadAtCached(p, 0), true)
}
