package loopfs

import (
	"errors"
	"io/fs"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/disk"
)

// ErrNoTask is returned by a method of File, other than Close and Name, that is
// not called from a task of the file's loop.
var ErrNoTask = errors.New("loopfs: file call outside a task")

// ErrLocked is wrapped by the error of [File.Lock] while another File has the lock.
var ErrLocked = disk.ErrLocked

// A File is an open file, and belongs to the loop that opened it. Its methods are
// those of *os.File, and suspend the running task.
// Several tasks may share a File.
type File struct {
	dispatcher *dispatcher
	name       string
	handle     disk.File
	cached     disk.CachedFile       // the same, or nil
	node       container.Node[*File] // in the dispatcher's open files
	calls      line
	syncErr    error // of the Sync that failed
	closed     bool  // Close has been called, though it may still be waiting its turn
}

// Name returns the name that the file was opened with.
func (f *File) Name() string { return f.name }

// Read reads up to len(p) bytes from the file's offset. At the end of the file it returns 0 and io.EOF.
func (f *File) Read(p []byte) (int, error) {
	if t := f.taskForCache(); t != nil {
		if n, err := f.cached.ReadCached(p); n > 0 || err != nil {
			shareTurn(t, n)
			return n, err
		}
	}
	r := f.call(&disk.Request{Op: disk.Read, Buffer: p})
	return int(r.N), r.Err
}

// ReadAt reads len(p) bytes from off, or returns fewer and an error, which at the
// end of the file is io.EOF.
func (f *File) ReadAt(p []byte, off int64) (int, error) {
	if t := f.taskForCache(); t != nil && f.cached.ReadAtCached(p, off) {
		shareTurn(t, len(p))
		return len(p), nil
	}
	r := f.call(&disk.Request{Op: disk.ReadAt, Buffer: p, Offset: off})
	return int(r.N), r.Err
}

// Write writes all of p at the file's offset, or returns fewer bytes and an error.
// A crash may lose or tear what was written until Sync has returned nil.
func (f *File) Write(p []byte) (int, error) {
	r := f.call(&disk.Request{Op: disk.Write, Buffer: p})
	return int(r.N), r.Err
}

// WriteAt is Write at off. It fails on a file that was opened with os.O_APPEND.
func (f *File) WriteAt(p []byte, off int64) (int, error) {
	r := f.call(&disk.Request{Op: disk.WriteAt, Buffer: p, Offset: off})
	return int(r.N), r.Err
}

// Seek sets the offset of the next Read or Write, as io.Seeker describes, and returns it.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	r := f.call(&disk.Request{Op: disk.Seek, Offset: offset, Flag: whence})
	return r.N, r.Err
}

// Truncate changes the size of the file, and leaves its offset alone.
func (f *File) Truncate(size int64) error {
	return f.call(&disk.Request{Op: disk.Truncate, Offset: size}).Err
}

// Sync makes durable what was written to the file before the call. The file's name
// also needs [SyncDir].
//
// Once a Sync has failed, every later Sync of this File fails with the same error,
// because the kernel may have dropped the bytes for good. Open the file again, and
// write again all that was not synced.
func (f *File) Sync() error { return f.call(&disk.Request{Op: disk.Sync}).Err }

// Stat describes the file.
func (f *File) Stat() (fs.FileInfo, error) {
	r := f.call(&disk.Request{Op: disk.StatFile})
	return r.Info, r.Err
}

// Lock takes an exclusive lock on the file, as flock does, until Close or the end of
// the process. It does not wait: if another File has the lock, in this process or any
// other, it fails with [ErrLocked]. Locking the same File again succeeds.
//
// The lock is advisory, so it keeps out only those who ask for it. It belongs to the
// file and not to its name: to guard a file that gets replaced, lock another beside it.
func (f *File) Lock() error { return f.call(&disk.Request{Op: disk.Lock}).Err }

// Close closes the file after the calls that were made before it. It does not sync.
// A Read that waits for input, as from a FIFO, fails with fs.ErrClosed, as on an os.File.
// So does a Write to one, once its reader has taken nothing for the loop's close timeout.
//
// In a task it waits for that, even in a cancelled scope. Outside a task it returns
// nil at once, and an error in closing goes to the loop's error handler.
func (f *File) Close() error {
	if f == nil {
		return fs.ErrInvalid
	}
	switch d := f.dispatcher; {
	case d.loop.Current() != nil:
		return f.call(&disk.Request{Op: disk.Close}).Err
	case f.closed:
		return &fs.PathError{Op: "close", Path: f.name, Err: fs.ErrClosed}
	default:
		d.closeUnawaited(f)
		return nil
	}
}

// call makes a request about f for the running task.
func (f *File) call(request *disk.Request) result { return perform(nil, f, request) }
