package files

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	// maxCachedRead bounds the bytes that one call copies on the loop.
	maxCachedRead = 256 << 10
	// readAheadReach is how far past a read the kernel is taken to look for pages to
	// read ahead. Its default window is 128 KiB, and some devices have several MiB.
	readAheadReach = 8 << 20
)

var pageSize = int64(os.Getpagesize())

// A pageCache reads the parts of a file that the kernel has in memory.
//
// RWF_NOWAIT alone is not enough. Such a read does not wait for data, but starts
// reading what is missing, and to do so may wait for the file's block map. Even a
// cached page may carry a mark that starts read-ahead. So cachestat must first show
// that neither the bytes nor those after them are missing.
type pageCache struct {
	fd     int
	usable bool
	size   int64 // as a helper last saw it. What this process has appended since has no mark.
	// whole has the blocks of readAheadReach bytes that were found wholly cached, since
	// counting their pages costs many reads. It is cleared when a read goes to a helper.
	whole map[int64]bool
}

// newPageCache is called off the loop.
func newPageCache(f *os.File, flag int) (c pageCache) {
	// With O_DIRECT, RWF_NOWAIT avoids waiting for locks but still waits for the device.
	if raw, err := f.SyscallConn(); err == nil && flag&(unix.O_DIRECT|unix.O_WRONLY) == 0 {
		_ = raw.Control(func(fd uintptr) { c = pageCache{fd: int(fd), usable: true, whole: map[int64]bool{}} })
	}
	c.refresh()
	return c
}

// refresh is called off the loop, since a network file system asks its server for the size.
func (c *pageCache) refresh() {
	if !c.usable {
		return
	}
	clear(c.whole)
	var stat unix.Stat_t
	c.usable = unix.Fstat(c.fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
	c.size = stat.Size
}

// ReadCached leaves errors and short reads to ReadAt. A short read does not say
// whether the file ends there or only its cached part does.
func (c *pageCache) ReadCached(p []byte, off int64) bool {
	end := off + int64(len(p))
	if !c.usable || off < 0 || end <= off || len(p) > maxCachedRead || !c.has(off, end) {
		return false
	}
	for block := off / readAheadReach; block <= (end-1)/readAheadReach+1; block++ {
		if !c.hasBlock(block) {
			return false
		}
	}
	n, err := unix.Preadv2(c.fd, [][]byte{p}, off, unix.RWF_NOWAIT)
	c.usable = err != unix.EOPNOTSUPP // the file system lacks RWF_NOWAIT
	return n == len(p)
}

func (c *pageCache) hasBlock(block int64) bool {
	start := block * readAheadReach
	if start >= c.size || c.whole[block] {
		return true
	}
	// The last page is the likeliest to be missing, and is quick to ask about.
	end := min(start+readAheadReach, c.size)
	if !c.has(end-1, end) || !c.has(start, end) {
		return false
	}
	c.whole[block] = true
	return true
}

// has reports whether all the bytes from start to end are cached.
func (c *pageCache) has(start, end int64) bool {
	var stat unix.Cachestat_t
	span := unix.CachestatRange{Off: uint64(start), Len: uint64(end - start)}
	// It fails before Linux 6.5, and may for a file that this process could not write.
	c.usable = unix.Cachestat(uint(c.fd), &span, &stat, 0) == nil
	return c.usable && int64(stat.Cache) > (end-1)/pageSize-start/pageSize
}
