package loopfs

import (
	"io/fs"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/loop"
)

// WriteFile is os.WriteFile. It does not sync, so a crash may leave the file empty,
// partly written or missing. See [ReplaceFile].
func WriteFile(t *loop.Task, name string, data []byte, perm fs.FileMode) error {
	return call(t, &disk.Request{Op: disk.WriteFile, Name: name, Buffer: data, Perm: perm}).Err
}

// ReplaceFile sets the contents of a file atomically and durably. After a crash at
// any instant the file is wholly old or wholly new, and it is new once ReplaceFile
// has returned nil. After an error it may be either.
//
// As with os.WriteFile, perm (before umask) is only for a file that does not exist.
// One that does keeps its mode, owner and group, and on Linux its access control list, its "user."
// attributes and, if the policy allows, its security label. The call fails if this process
// may not set the rest. A symbolic link stays, and its target is replaced. Anything but
// a regular file is refused, with an error that matches fs.ErrExist.
//
// It writes and syncs a new file, renames that over the old one, and syncs the
// directory. So other hard links, and Files that are open, keep the old contents.
//
// The new file is at first named .replace-slotN.tmp, and is locked. If the process
// dies, the next ReplaceFile in that directory to need the name removes the file.
func ReplaceFile(t *loop.Task, name string, data []byte, perm fs.FileMode) error {
	return call(t, &disk.Request{Op: disk.ReplaceFile, Name: name, Buffer: data, Perm: perm}).Err
}
