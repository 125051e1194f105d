package files

import (
	"io/fs"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/disk"
)

// osFS is the disk.FS of package os.
type osFS struct{}

func (osFS) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	f, err := os.OpenFile(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return &osFile{File: f, pageCache: newPageCache(f, flag)}, nil
}

func (osFS) Mkdir(name string, perm fs.FileMode) error { return os.Mkdir(name, perm) }
func (osFS) Rename(from, to string) error              { return os.Rename(from, to) }
func (osFS) Remove(name string) error                  { return os.Remove(name) }
func (osFS) Stat(name string) (fs.FileInfo, error)     { return os.Stat(name) }
func (osFS) Readlink(name string) (string, error)      { return os.Readlink(name) }

// A pathInfo keeps a file's path for CopyAccess, which needs more than stat gives.
type pathInfo struct {
	fs.FileInfo
	path string
}

func (osFS) Lstat(name string) (fs.FileInfo, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return nil, err
	}
	return pathInfo{info, name}, nil
}

// ReadDir looks up every entry now. The Info method of package os's own entries
// would make that system call later, on the loop.
func (osFS) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(name)
	for i, entry := range entries {
		info, err := entry.Info()
		entries[i] = &dirEntry{entry, info, err}
	}
	return entries, err
}

// A dirEntry holds the result of Info.
type dirEntry struct {
	fs.DirEntry
	info fs.FileInfo
	err  error
}

func (e *dirEntry) Info() (fs.FileInfo, error) { return e.info, e.err }
func (e *dirEntry) String() string             { return fs.FormatDirEntry(e) }

func (osFS) SyncDir(name string) error {
	dir, err := os.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
