package files

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/disk"
)

const (
	// maxCachedRead bounds the bytes that one call copies on the loop.
	maxCachedRead = 256 << 10
	// readAheadReach is how far past a read the kernel is taken to look for pages to
	// read ahead. Its default window is 128 KiB, and some devices have several MiB.
	readAheadReach = 8 << 20

	unknownOffset = -1
	atFileOffset  = -1 // has preadv2 use the file's offset, and advance it
)

var pageSize = int64(os.Getpagesize())

var _ disk.CachedFile = (*osFile)(nil)

// A pageCache reads the parts of a file that the kernel has in memory.
//
// RWF_NOWAIT alone is not enough. Such a read does not wait for data, but starts
// reading what is missing, and to do so may wait for the file's block map. Even a
// cached page may carry a mark that starts read-ahead. So cachestat must first show
// that neither the bytes nor those after them are missing.
type pageCache struct {
	fd     int
	usable bool
	local  bool  // the loop may ask for the file's size
	size   int64 // as it was last seen. What this process has appended since has no mark.
	offset int64 // of the next Read, or unknownOffset
	// whole has the blocks of readAheadReach bytes that were found wholly cached, since
	// counting their pages costs many reads. It is cleared when a call goes to a helper.
	whole map[int64]bool

	sends        bool // its pages may be given to sendfile
	mincoreWorks bool // mincore has been seen to tell the truth about it
}

// newPageCache is called off the loop.
func newPageCache(f *os.File, flag int) (c pageCache) {
	// With O_DIRECT, RWF_NOWAIT avoids waiting for locks but still waits for the device.
	if raw, err := f.SyscallConn(); err == nil && flag&(unix.O_DIRECT|unix.O_WRONLY|unix.O_PATH) == 0 {
		_ = raw.Control(func(fd uintptr) { c = pageCache{fd: int(fd), usable: true, whole: map[int64]bool{}} })
	}
	c.refresh()
	c.local = c.usable && isLocal(mountOf(c.fd, ""))
	c.sends = flag&unix.O_ACCMODE == unix.O_RDONLY
	return c
}

// refresh is called off the loop, since a network file system asks its server for the size.
func (c *pageCache) refresh() {
	clear(c.whole)
	c.updateSize()
}

// forgetOffset follows a helper's call that may have moved the file's offset.
func (c *pageCache) forgetOffset() {
	clear(c.whole)
	c.offset = unknownOffset
}

// updateSize reports whether c is still usable.
func (c *pageCache) updateSize() bool {
	var stat unix.Stat_t
	c.usable = c.usable && unix.Fstat(c.fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
	if stat.Size != c.size {
		clear(c.whole)
		c.size = stat.Size
	}
	return c.usable
}

// findOffset reports whether the loop can read from the file's offset, which is then in c.offset.
func (c *pageCache) findOffset() bool {
	if !c.usable || !c.local {
		return false
	}
	if c.offset == unknownOffset {
		offset, err := unix.Seek(c.fd, 0, io.SeekCurrent)
		c.offset, c.usable = offset, err == nil
	}
	return c.usable
}

// ReadAtCached leaves errors and short reads to ReadAt. A short read does not say
// whether the file ends there or only its cached part does.
func (c *pageCache) ReadAtCached(p []byte, off int64) bool {
	return len(p) <= maxCachedRead && c.canRead(off, off+int64(len(p))) && c.read(p, off) == len(p)
}

// ReadCached asks for the file's size whenever a read would reach past the last that it saw.
func (c *pageCache) ReadCached(p []byte) (int, error) {
	if len(p) == 0 || !c.findOffset() || int64(len(p)) > c.size-c.offset && !c.updateSize() {
		return 0, nil
	}
	size := min(int64(len(p)), c.size-c.offset)
	if size <= 0 {
		return 0, io.EOF
	}
	if size > maxCachedRead || !c.canRead(c.offset, c.offset+size) {
		return 0, nil
	}
	n := c.read(p[:size], atFileOffset)
	c.offset += int64(n)
	return n, nil
}

func (c *pageCache) read(p []byte, off int64) int {
	n, err := unix.Preadv2(c.fd, [][]byte{p}, off, unix.RWF_NOWAIT)
	c.usable = err != unix.EOPNOTSUPP // the file system lacks RWF_NOWAIT
	return max(n, 0)
}

// canRead reports whether reading the bytes from start to end would leave the disk alone.
func (c *pageCache) canRead(start, end int64) bool {
	if !c.usable || start < 0 || end <= start || !c.has(start, end) {
		return false
	}
	for block := start / readAheadReach; block <= (end-1)/readAheadReach+1; block++ {
		if !c.hasBlock(block) {
			return false
		}
	}
	return true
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
