package disk

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"
)

// The temporary files of a directory have numbered slots, and a writer takes the
// lowest that is free. Only the holder of such a file's lock may write, rename or
// remove it. So one that can be locked was left by a dead process, and a directory
// never has more of them than it has had writers at one time.

// tempName returns the name of a slot. The directory is empty or ends in a separator.
func tempName(dir string, slot int) string {
	return dir + ".replace-slot" + strconv.Itoa(slot) + ".tmp"
}

// createTemp returns a new, locked file in dir. It never reuses a dead process's, which others may have open.
func createTemp(fsys FS, dir string, perm fs.FileMode) (File, string, error) {
	for slot := 0; ; {
		name := tempName(dir, slot)
		f, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
		if errors.Is(err, fs.ErrExist) {
			if removed := removeStaleFrom(fsys, dir, slot); !removed {
				slot++
			}
			continue
		} else if err != nil {
			return nil, "", err
		}
		// Any other failure to lock means a file system without locks, where nobody can take the file away.
		err = f.Lock()
		if !errors.Is(err, ErrLocked) {
			err = f.CheckName()
		}
		if err == nil {
			return f, name, nil
		}
		_ = f.Close() // nothing was written to it
		if !errors.Is(err, ErrLocked) && !errors.Is(err, fs.ErrNotExist) {
			return nil, "", err
		}
		slot++ // another writer took it for stale before it was locked
	}
}

// removeStaleFrom removes the run of stale files that begins at first, and reports whether there was one.
func removeStaleFrom(fsys FS, dir string, first int) bool {
	slot := first
	for removeIfStale(fsys, tempName(dir, slot)) {
		slot++
	}
	return slot > first
}

func removeIfStale(fsys FS, name string) (removed bool) {
	const careful = syscall.O_NOFOLLOW | syscall.O_NONBLOCK // it may be a link or a FIFO
	f, err := fsys.OpenFile(name, os.O_WRONLY|careful, 0)   // NFS locks only for a writer
	if errors.Is(err, fs.ErrPermission) {
		f, err = fsys.OpenFile(name, os.O_RDONLY|careful, 0)
	}
	if err != nil {
		return false
	}
	defer f.Close()
	return f.Lock() == nil && f.CheckName() == nil && fsys.Remove(name) == nil
}
