package files

import (
	"os"

	"golang.org/x/sys/unix"
)

// maxCachedRead bounds the bytes that one call copies on the loop.
const maxCachedRead = 256 << 10

// A pageCache reads the parts of a file that the kernel has in memory.
type pageCache struct {
	fd     int
	usable bool
}

func newPageCache(f *os.File, flag int) (c pageCache) {
	// With O_DIRECT, RWF_NOWAIT avoids waiting for locks but still waits for the device.
	if raw, err := f.SyscallConn(); err == nil && flag&unix.O_DIRECT == 0 {
		_ = raw.Control(func(fd uintptr) { c = pageCache{int(fd), true} })
	}
	return c
}

// ReadCached leaves errors and short reads to ReadAt. A short read does not say
// whether the file ends there or only its cached part does.
func (c *pageCache) ReadCached(p []byte, off int64) bool {
	if !c.usable || off < 0 || len(p) == 0 || len(p) > maxCachedRead {
		return false
	}
	n, err := unix.Preadv2(c.fd, [][]byte{p}, off, unix.RWF_NOWAIT)
	c.usable = err != unix.EOPNOTSUPP // the file system lacks RWF_NOWAIT
	return n == len(p)
}
