package loopfs

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/tickloop/tickloop/loop"
)

// WriteFile is os.WriteFile, and counts as one call for cancellation. It does not
// sync, so a crash may leave the file empty, partly written or missing. See [ReplaceFile].
func WriteFile(t *loop.Task, name string, data []byte, perm fs.FileMode) error {
	return uninterrupted(t, func() error {
		f, err := OpenFile(t, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		return cmp.Or(err, f.Close())
	})
}

// ReplaceFile sets the contents of a file atomically and durably. After a crash at
// any instant the file is wholly old or wholly new, and it is new once ReplaceFile
// has returned nil. After an error it may be either. It counts as one call for cancellation.
//
// It writes and syncs a new file with permissions perm (before umask), renames that
// over name, and syncs the directory. The directory itself must already be durable.
// A crash may leave the temporary file, named .replace-N.tmp, beside name.
func ReplaceFile(t *loop.Task, name string, data []byte, perm fs.FileMode) error {
	return uninterrupted(t, func() error {
		dir, _ := filepath.Split(name) // Dir would clean the path, which changes the meaning of ".." after a symbolic link
		temp, err := createTemp(t, dir, perm)
		if err != nil {
			return err
		}
		_, err = temp.Write(data)
		if err == nil {
			err = temp.Sync()
		}
		err = cmp.Or(err, temp.Close())
		if err == nil {
			err = Rename(t, temp.name, name)
		}
		if err != nil {
			_ = Remove(t, temp.name) // the first error is the one to report
			return err
		}
		return SyncDir(t, cmp.Or(dir, "."))
	})
}

// uninterrupted runs body to its end, unless t is cancelled already.
func uninterrupted(t *loop.Task, body func() error) error {
	if cancelled(t) {
		return t.CheckpointFor(nil)
	}
	return t.Shield(body)
}

// createTemp creates a file that nobody else is using. The directory is empty or ends
// in a separator. Names come from a counter, so that a simulated run replays.
func createTemp(t *loop.Task, dir string, perm fs.FileMode) (*File, error) {
	for d := dispatcherOf(t.Loop()); ; {
		d.tempFiles++
		name := dir + ".replace-" + strconv.Itoa(d.tempFiles) + ".tmp"
		if f, err := OpenFile(t, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm); !errors.Is(err, fs.ErrExist) {
			return f, err
		}
	}
}
