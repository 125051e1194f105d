package files

import (
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/disk"
)

// An osFile is the kernel's File.
type osFile struct {
	*os.File
	pageCache
	unlockAtClose atomic.Bool
	patience      atomic.Int64 // for a write's reader; zero until Interrupt
}

func (f *osFile) fail(op string, err error) error {
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
}

func (f *osFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	f.forgetOffset()
	if errors.Is(err, os.ErrDeadlineExceeded) { // only Interrupt sets one
		err = f.fail("read", fs.ErrClosed)
	}
	return n, err
}

func (f *osFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.File.ReadAt(p, off)
	if n > 0 {
		f.refresh()
	}
	return n, err
}

func (f *osFile) Seek(offset int64, whence int) (int64, error) {
	f.forgetOffset()
	return f.File.Seek(offset, whence)
}

func (f *osFile) Write(p []byte) (written int, err error) {
	f.forgetOffset()
	for {
		f.extendWriteDeadline()
		n, err := f.File.Write(p[written:])
		written += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		if n == 0 {
			return written, f.fail("write", fs.ErrClosed)
		}
	}
}

// minPatience lets a write that has room finish, however short the close timeout is.
const minPatience = 100 * time.Millisecond

// Interrupt sets deadlines. That fails for a regular file, whose calls wait for no peer.
func (f *osFile) Interrupt(patience time.Duration) {
	_ = f.SetReadDeadline(time.Unix(1, 0))
	f.patience.Store(int64(max(patience, minPatience)))
	f.extendWriteDeadline()
}

func (f *osFile) extendWriteDeadline() {
	if patience := time.Duration(f.patience.Load()); patience > 0 {
		_ = f.SetWriteDeadline(time.Now().Add(patience))
	}
}

func (f *osFile) Lock() error {
	switch err := f.flock(syscall.LOCK_EX | syscall.LOCK_NB); err {
	case nil:
		f.unlockAtClose.Store(true)
		return nil
	case syscall.EWOULDBLOCK:
		return f.fail("lock", disk.ErrLocked)
	default:
		return f.fail("lock", err)
	}
}

func (f *osFile) flock(how int) error {
	raw, err := f.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { err = syscall.Flock(int(fd), how) }) != nil {
		return fs.ErrClosed
	}
	return err
}

// Close unlocks first. A child that has been forked holds the descriptor until it
// execs, and would keep the lock for that long.
func (f *osFile) Close() error {
	if f.unlockAtClose.Swap(false) {
		_ = f.flock(syscall.LOCK_UN) // if this fails, closing unlocks
	}
	return f.File.Close()
}

func (f *osFile) CheckName() error {
	opened, err := f.Stat()
	if err != nil {
		return err
	}
	named, err := os.Lstat(f.Name())
	if err == nil && !os.SameFile(opened, named) {
		return f.fail("stat", syscall.ENOENT)
	}
	return err
}

// CopyAccess changes only what differs, since some file systems refuse any change.
func (f *osFile) CopyAccess(from fs.FileInfo) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	have, want := info.Sys().(*syscall.Stat_t), from.Sys().(*syscall.Stat_t)
	if have.Uid != want.Uid || have.Gid != want.Gid {
		err = f.Chown(int(want.Uid), int(want.Gid)) // first, as it clears the set-user-ID bit
	}
	if err == nil {
		err = copyAttributes(f.File, from.(pathInfo).path)
	}
	if err == nil && info.Mode() != from.Mode() {
		err = f.Chmod(from.Mode())
	}
	return err
}
