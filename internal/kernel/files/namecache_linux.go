package files

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/disk"
)

// resolveCached is RESOLVE_CACHED: the look-up fails rather than read a directory or ask a server.
const resolveCached = 0x20

// A nameCache makes the calls on a name that the kernel can answer from memory. It belongs to the loop.
type nameCache struct{ mounts mountTable }

// run makes c if that needs no disk, and reports whether it did. It leaves every error to a helper.
func (n *nameCache) run(c *disk.Call) bool {
	if c.Op != disk.Stat && c.Op != disk.ReadFile {
		return false
	}
	// O_PATH finds the file without opening it, which for a FIFO or a device would have effects.
	path, err := unix.Openat2(unix.AT_FDCWD, c.Name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: resolveCached})
	if err != nil {
		return false
	}
	defer unix.Close(path)
	var stat unix.Statx_t
	if !describe(path, &stat) || !n.mounts.isLocal(stat.Mnt_id) {
		return false
	}
	if c.Op == disk.Stat {
		c.Info, err = os.Stat(c.Name) // os.SameFile knows only that package's own results
		return err == nil
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFREG && 0 < stat.Size && stat.Size <= maxCachedRead {
		c.Data = readWhole(path, int(stat.Size))
	}
	return c.Data != nil
}

// readWhole returns the contents of a regular file, or nil unless they are cached and still have that size.
func readWhole(path, size int) []byte {
	// The name might lead to a FIFO by now, but the descriptor cannot. O_NONBLOCK is for a file with a lease.
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(path), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	if cached, _ := hasPages(fd, 0, int64(size)); !cached {
		return nil
	}
	data := make([]byte, size+1) // to notice if it has grown
	if n, _ := readNow(fd, data, 0); n != size {
		return nil
	}
	return data[:size]
}
