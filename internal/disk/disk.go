// Package disk is the seam under loopfs: file calls that run off the loop and
// report back to it. The kernel's side is here, and package sim/disk has a simulated one.
//
// Results and errors are those of package os. A Disk belongs to one loop.
package disk

import (
	"io"
	"io/fs"
)

// A Provider is an environment with a disk of its own, which takes the place of the kernel's.
type Provider interface {
	Disk() Disk
}

// A Disk runs file calls without blocking its loop.
type Disk interface {
	// Start begins c, and calls c.Done on the loop once c has its results. That may
	// be before Start returns. A File must have at most one call in progress.
	Start(c *Call)
	// Abandon is for a closing loop that will wait no longer. Calls in progress are
	// never reported done, and a file that one of them opens is closed. The error
	// names those that still occupy a goroutine.
	Abandon() error
}

// An FS has the calls that take a name. They block, so only a Disk makes them.
type FS interface {
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	ReadFile(name string) ([]byte, error)
	MkdirAll(name string, perm fs.FileMode) error
	ReadDir(name string) ([]fs.DirEntry, error)
	Stat(name string) (fs.FileInfo, error)
	Rename(from, to string) error
	Remove(name string) error
	SyncDir(name string) error
}

// A File is an open file. The methods that it shares with *os.File block, so a Disk
// calls them. The exception is Close, which may be called directly after Abandon.
type File interface {
	io.ReadWriteSeeker
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
	Stat() (fs.FileInfo, error)

	// ReadCached fills p from off if it can do so without blocking, and reports
	// whether it did. The file must be open, with no call in progress.
	ReadCached(p []byte, off int64) bool
}
