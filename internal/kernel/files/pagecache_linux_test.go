package files

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestReadCachedStartsNoDiskIO(t *testing.T) {
	const size = 4 << 20
	name := filepath.Join(t.TempDir(), "f")
	testutil.Check(t, os.WriteFile(name, make([]byte, size), 0o600))
	f := testutil.Must(osFS{}.OpenFile(name, os.O_RDONLY, 0)).(*osFile)
	defer func() { testutil.Check(t, f.Close()) }()
	p := make([]byte, pageSize)
	if !f.ReadCached(p, 0) && !f.usable {
		t.Skip("the kernel lacks cachestat, or the file system RWF_NOWAIT")
	}
	testutil.Equal(t, testing.AllocsPerRun(10, func() { testutil.Equal(t, f.ReadCached(p, 1), true) }), 0)

	cachedPages := func() uint64 {
		var stat unix.Cachestat_t
		testutil.Check(t, unix.Cachestat(uint(f.fd), &unix.CachestatRange{}, &stat, 0))
		return stat.Cache
	}
	testutil.Check(t, f.Sync())
	testutil.Check(t, unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED))
	if cachedPages() > 0 {
		t.Skip("the file system keeps its files in memory")
	}
	// A scan meets both missing pages and the marks that read-ahead leaves on cached ones.
	for off := int64(0); off < size; off += pageSize {
		before := cachedPages()
		done := f.ReadCached(p, off)
		if after := cachedPages(); after > before {
			t.Fatalf("at offset %d it began to read %d pages", off, after-before)
		}
		if !done {
			testutil.Must(f.ReadAt(p, off))
		}
	}
}
