package loopfs

import (
	"io/fs"
	"os"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/loop"
)

// OpenFile is os.OpenFile. The loop closes the file if it is still open when the loop is closed.
func OpenFile(t *loop.Task, name string, flag int, perm fs.FileMode) (*File, error) {
	r := call(t, &disk.Request{Op: disk.Open, Name: name, Flag: flag, Perm: perm})
	return r.file, r.Err
}

// Open opens a file for reading, as os.Open does.
func Open(t *loop.Task, name string) (*File, error) {
	return OpenFile(t, name, os.O_RDONLY, 0)
}

// Create creates or truncates a file and opens it for reading and writing, as os.Create does.
func Create(t *loop.Task, name string) (*File, error) {
	return OpenFile(t, name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
}

// ReadFile is os.ReadFile.
func ReadFile(t *loop.Task, name string) ([]byte, error) {
	r := call(t, &disk.Request{Op: disk.ReadFile, Name: name})
	return r.Data, r.Err
}

// MkdirAll is os.MkdirAll, and once it has returned nil no crash undoes the directories.
// It syncs the parent of each one that it makes. It also syncs the parent of the deepest
// that exists, if it has permission, since a process may have been killed just after making that.
func MkdirAll(t *loop.Task, name string, perm fs.FileMode) error {
	return call(t, &disk.Request{Op: disk.MkdirAll, Name: name, Perm: perm}).Err
}

// ReadDir is os.ReadDir. The Info method of each entry does not block: it describes
// the file as it was when the directory was read.
func ReadDir(t *loop.Task, name string) ([]fs.DirEntry, error) {
	r := call(t, &disk.Request{Op: disk.ReadDir, Name: name})
	return r.Entries, r.Err
}

// Stat is os.Stat.
func Stat(t *loop.Task, name string) (fs.FileInfo, error) {
	r := call(t, &disk.Request{Op: disk.Stat, Name: name})
	return r.Info, r.Err
}

// Readlink is os.Readlink. A simulated disk has no links.
func Readlink(t *loop.Task, name string) (string, error) {
	r := call(t, &disk.Request{Op: disk.Readlink, Name: name})
	return r.Target, r.Err
}

// Rename is os.Rename. It is atomic, but a crash may undo it until [SyncDir] has been
// called on the directories of both names.
func Rename(t *loop.Task, from, to string) error {
	return call(t, &disk.Request{Op: disk.Rename, Name: from, NewName: to}).Err
}

// Remove is os.Remove. A crash may undo it until [SyncDir] has been called on its directory.
func Remove(t *loop.Task, name string) error {
	return call(t, &disk.Request{Op: disk.Remove, Name: name}).Err
}

// SyncDir makes the entries of a directory durable: the creates, renames and removes
// in it that returned before the call. [File.Sync] does not do that for a file's own name.
func SyncDir(t *loop.Task, name string) error {
	return call(t, &disk.Request{Op: disk.SyncDir, Name: name}).Err
}
