// Package disk is the seam under loopfs: file calls that run off the loop and
// report back to it. Package kernel/files has the kernel's side, and sim/disk a simulated one.
//
// Results and errors are those of package os. A Disk belongs to one loop.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// ErrLocked is why File.Lock fails while another open file has the lock.
var ErrLocked = errors.New("file is locked")

// A Disk runs file calls without blocking its loop.
type Disk interface {
	// Start begins c, and calls c.Done on the loop once c has its results. That may
	// be before Start returns. A File must have at most one call in progress.
	Start(c *Call)
	// Abs returns name as a clean path from the root. It reads nothing, so it follows no link.
	Abs(name string) string
	// Abandon is for a closing loop that will wait no longer. Calls in progress are
	// never reported done, and a file that one of them opens is closed. The error
	// names those that still occupy a goroutine.
	Abandon() error
}

// An FS has the calls that take a name. They block, so only a Disk makes them.
type FS interface {
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	ReadFile(name string) ([]byte, error)
	Mkdir(name string, perm fs.FileMode) error
	ReadDir(name string) ([]fs.DirEntry, error)
	Stat(name string) (fs.FileInfo, error)
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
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

	// Lock takes the file's exclusive advisory lock until Close, or fails with ErrLocked.
	Lock() error
	// CheckName fails with fs.ErrNotExist if the name that the file was opened with no longer leads to it.
	CheckName() error
	// CopyAccess gives the file the owner, permissions and extended attributes of another, as Lstat described it.
	CopyAccess(from fs.FileInfo) error

	// Interrupt has calls that wait for a peer, now or later, fail with fs.ErrClosed: reads at once,
	// and writes once nothing has been taken for patience. It does not block, and may be called during a call.
	Interrupt(patience time.Duration)
}

// An Op is a method of FS or of File, or a compound of them.
type Op uint8

// The methods of FS, then the compounds, and then the methods of File.
const (
	Open Op = iota
	ReadFile
	Mkdir
	ReadDir
	Stat
	Lstat
	Readlink
	Rename
	Remove
	SyncDir

	MkdirAll
	WriteFile
	ReplaceFile

	Read
	ReadAt
	Write
	WriteAt
	Seek
	Truncate
	Sync
	StatFile
	Lock
	CheckName
	CopyAccess
	Close
)

var opNames = [...]string{
	Open: "open", ReadFile: "read", Mkdir: "mkdir", ReadDir: "readdir", Stat: "stat",
	Lstat: "stat", Readlink: "readlink", Rename: "rename", Remove: "remove", SyncDir: "syncdir",
	MkdirAll: "mkdir", WriteFile: "write", ReplaceFile: "replace",
	Read: "read", ReadAt: "read", Write: "write", WriteAt: "write", Seek: "seek",
	Truncate: "truncate", Sync: "sync", StatFile: "stat", Close: "close",
	Lock: "lock", CheckName: "stat", CopyAccess: "chmod",
}

func (op Op) String() string { return opNames[op] }

// IsCompound reports whether op is made of several calls. A crash may come between any two.
func (op Op) IsCompound() bool { return MkdirAll <= op && op <= ReplaceFile }

// IsOfFile reports whether op is a method of File.
func (op Op) IsOfFile() bool { return op >= Read }

// A Request is an Op with its arguments. Each Op uses the fields that its method has.
type Request struct {
	Op            Op
	File          File
	Name, NewName string // Name is also set for a method of File
	Flag          int    // of Open; the whence of Seek
	Perm          fs.FileMode
	Buffer        []byte
	Offset        int64       // the size of Truncate
	From          fs.FileInfo // of CopyAccess
}

// A Result is what a method returned. Each Op sets the fields that its method has.
type Result struct {
	N       int64 // a count of bytes, or the offset after Seek
	Opened  File
	Data    []byte
	Target  string // of a link
	Entries []fs.DirEntry
	Info    fs.FileInfo
	Err     error
}

// A Call is a Request on its way through a Disk. It can be used again after Done.
type Call struct {
	Request
	Result
	Done func()
}

// Run makes the call, and blocks until it has its Result.
func (c *Call) Run(fsys FS) {
	switch c.Op {
	case Open:
		c.Opened, c.Err = fsys.OpenFile(c.Name, c.Flag, c.Perm)
	case ReadFile:
		c.Data, c.Err = fsys.ReadFile(c.Name)
	case Mkdir:
		c.Err = fsys.Mkdir(c.Name, c.Perm)
	case ReadDir:
		c.Entries, c.Err = fsys.ReadDir(c.Name)
	case Stat:
		c.Info, c.Err = fsys.Stat(c.Name)
	case Lstat:
		c.Info, c.Err = fsys.Lstat(c.Name)
	case Readlink:
		c.Target, c.Err = fsys.Readlink(c.Name)
	case Rename:
		c.Err = fsys.Rename(c.Name, c.NewName)
	case Remove:
		c.Err = fsys.Remove(c.Name)
	case SyncDir:
		c.Err = fsys.SyncDir(c.Name)
	case MkdirAll:
		c.Err = mkdirAll(fsys, c.Name, c.Perm)
	case WriteFile:
		c.Err = writeFile(fsys, c.Name, c.Buffer, c.Perm)
	case ReplaceFile:
		c.Err = replaceFile(fsys, c.Name, c.Buffer, c.Perm)
	case Read:
		c.setCount(c.File.Read(c.Buffer))
	case ReadAt:
		c.setCount(c.File.ReadAt(c.Buffer, c.Offset))
	case Write:
		c.setCount(c.File.Write(c.Buffer))
	case WriteAt:
		c.setCount(c.File.WriteAt(c.Buffer, c.Offset))
	case Seek:
		c.N, c.Err = c.File.Seek(c.Offset, c.Flag)
	case Truncate:
		c.Err = c.File.Truncate(c.Offset)
	case Sync:
		c.Err = c.File.Sync()
	case StatFile:
		c.Info, c.Err = c.File.Stat()
	case Lock:
		c.Err = c.File.Lock()
	case CheckName:
		c.Err = c.File.CheckName()
	case CopyAccess:
		c.Err = c.File.CopyAccess(c.From)
	case Close:
		c.Err = c.File.Close()
	}
}

func (c *Call) setCount(n int, err error) { c.N, c.Err = int64(n), err }

// Fail replaces the call's Result with cause, wrapped as package os would wrap it.
func (c *Call) Fail(cause error) {
	if c.Op == Rename {
		c.Result = Result{Err: &os.LinkError{Op: c.Op.String(), Old: c.Name, New: c.NewName, Err: cause}}
	} else {
		c.Result = Result{Err: &fs.PathError{Op: c.Op.String(), Path: c.Name, Err: cause}}
	}
}
