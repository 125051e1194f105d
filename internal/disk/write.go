package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// maxLinks bounds a chain of symbolic links, as Linux does.
const maxLinks = 40

// These are why replaceFile refuses a name.
var (
	errDirectory  = fmt.Errorf("%w and %w", syscall.EEXIST, syscall.EISDIR)
	errNotRegular = fmt.Errorf("%w and is not a regular file", syscall.EEXIST)
)

func writeFile(fsys FS, name string, data []byte, perm fs.FileMode) error {
	f, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return cmp.Or(err, f.Close())
}

// replaceFile's error has the caller's name for the file, whichever step failed.
func replaceFile(fsys FS, name string, data []byte, perm fs.FileMode) error {
	target, old, err := findTarget(fsys, name)
	if err == nil {
		err = replaceTarget(fsys, target, old, data, perm)
	}
	switch step := err.(type) {
	case nil:
		return nil
	case *fs.PathError:
		err = step.Err
	case *os.LinkError:
		err = step.Err
	}
	return &fs.PathError{Op: ReplaceFile.String(), Path: name, Err: err}
}

// findTarget follows symbolic links to the regular file that a write to name would
// reach. If that does not exist yet, old is nil.
func findTarget(fsys FS, name string) (target string, old fs.FileInfo, err error) {
	for range maxLinks + 1 {
		dir, base := filepath.Split(name) // cleaning would change the meaning of ".." after a link
		old, err = fsys.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist) && base != "":
			return name, nil, nil
		case err != nil:
			return "", nil, err
		case old.Mode().IsRegular():
			return name, old, nil
		case old.IsDir():
			return "", nil, errDirectory
		case old.Mode().Type() != fs.ModeSymlink:
			return "", nil, errNotRegular
		}
		name, err = followLink(fsys, name)
		if err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(name) {
			name = dir + name
		}
	}
	return "", nil, syscall.ELOOP
}

// followLink reads a link, if the kernel would follow it too. It may refuse
// to follow a stranger's in a shared directory.
func followLink(fsys FS, name string) (string, error) {
	if _, err := fsys.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return fsys.Readlink(name)
}

func replaceTarget(fsys FS, target string, old fs.FileInfo, data []byte, perm fs.FileMode) error {
	if old != nil {
		perm = 0o600 // nobody else may open it before it has the old file's owner
	}
	dir, _ := filepath.Split(target)
	temp, tempName, err := createTemp(fsys, dir, perm)
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err == nil && old != nil {
		err = temp.CopyAccess(old)
	}
	if err == nil {
		err = temp.Sync()
	}
	if err == nil {
		err = fsys.Rename(tempName, target)
	}
	if err != nil && temp.CheckName() == nil {
		_ = fsys.Remove(tempName) // if it stays, the next call removes it
	}
	// Closing gives up the lock, and with it the right to use tempName.
	err = cmp.Or(err, temp.Close())
	if err != nil {
		return err
	}
	return fsys.SyncDir(cmp.Or(dir, "."))
}
