package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
)

// mkdirAll makes each level durable before it makes the next. So wherever a process
// is killed, only the deepest directory that exists can lack its sync.
func mkdirAll(fsys FS, name string, perm fs.FileMode) error {
	if info, err := fsys.Stat(name); err == nil && info.IsDir() {
		return syncExisting(fsys, name)
	} else if err == nil {
		return &fs.PathError{Op: "mkdir", Path: name, Err: syscall.ENOTDIR}
	}
	parent, _ := filepath.Split(strings.TrimRight(name, "/"))
	var err error
	switch parent {
	case "":
		err = syncExisting(fsys, ".")
	case "/":
	default:
		err = mkdirAll(fsys, strings.TrimSuffix(parent, "/"), perm)
	}
	if err == nil {
		err = ensureDir(fsys, name, perm)
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(cmp.Or(parent, "."))
}

// syncExisting makes the name of an existing directory durable. If the parent is
// forbidden, or on a file system that takes no writes, this program did not make it.
func syncExisting(fsys FS, dir string) error {
	err := fsys.SyncDir(strings.TrimRight(dir, "/") + "/..")
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

// ensureDir makes one directory, unless it is there. Somebody else may just have made it, or its name may be "a/.".
func ensureDir(fsys FS, name string, perm fs.FileMode) error {
	err := fsys.Mkdir(name, perm)
	if err == nil {
		return nil
	}
	switch info, statErr := fsys.Stat(name); {
	case statErr == nil && info.IsDir():
		return nil
	case errors.Is(statErr, syscall.EIO): // then EEXIST would hide the cause
		return statErr
	}
	return err
}
