package files

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// onlyRegular is OPENAT2_REGULAR, of Linux 7.2: the call fails rather than open a FIFO or a device.
	onlyRegular = 1 << 32
	// resolveCached is RESOLVE_CACHED: the look-up fails rather than read a directory.
	resolveCached = 0x20
)

// A nameCache reads the whole files whose names and contents the kernel has in memory. It belongs to the loop.
//
// Opening a file on a network file system asks the server, even if its name is cached. So a look-up
// must begin on a local mount, the root's or the working directory's, and may not leave it.
type nameCache struct {
	unsupported bool
	root, cwd   knownMount
}

// A knownMount is the mount on which a directory was last found.
type knownMount struct {
	id             uint64
	checked, local bool
}

// check reports whether dir is on a local mount now. An empty dir is the working directory.
func (m *knownMount) check(dir string) bool {
	if id := mountOf(unix.AT_FDCWD, dir); id != m.id || !m.checked {
		*m = knownMount{id: id, checked: true, local: isLocal(id)}
	}
	return m.local
}

func (n *nameCache) beginsLocally(name string) bool {
	if !filepath.IsAbs(name) {
		return n.cwd.check("")
	}
	// Even finding a remote root may ask its server, so that is not done again.
	return (!n.root.checked || n.root.local) && n.root.check("/")
}

// readFile returns nil if the call is for a helper, as is every one that fails.
func (n *nameCache) readFile(name string) []byte {
	if n.unsupported || !n.beginsLocally(name) {
		return nil
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK | onlyRegular, // O_NONBLOCK is for a file with a lease
		Resolve: resolveCached | unix.RESOLVE_NO_XDEV,
	})
	if err != nil {
		n.unsupported = err == unix.ENOSYS || err == unix.EINVAL && !strings.Contains(name, "\x00")
		return nil
	}
	defer func() { _ = unix.Close(fd) }() // nothing was written
	file := pageCache{fd: fd, usable: true}
	if !file.updateSize() || file.size == 0 || file.size > maxCachedRead || !file.has(0, file.size) {
		return nil
	}
	data := make([]byte, file.size+1) // the spare byte shows if it has grown
	if int64(file.read(data, 0)) != file.size {
		return nil
	}
	return data[:file.size]
}
