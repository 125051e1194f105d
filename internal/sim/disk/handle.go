package disk

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"reflect"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/disk"
)

// Package os has these errors too, but does not export them.
var (
	errNegativeOffset  = errors.New("negative offset")
	errWriteAtOnAppend = errors.New("os: invalid use of WriteAt on file opened with O_APPEND")
)

// A handle is an open file or directory. Its methods are those of *os.File.
type handle struct {
	listed  container.Node[*handle] // in its session's handles
	session *Session
	node    *inode // nil once it is closed
	name    string
	flag    int
	offset  int64
}

func newHandle(s *Session, n *inode, name string, flag int) *handle {
	h := &handle{session: s, node: n, name: name, flag: flag}
	s.handles.Push(&h.listed, h)
	n.handles++
	return h
}

func (h *handle) fail(op string, err error) error { return pathError(op, h.name, err) }

func (h *handle) readable() bool { return h.flag&os.O_WRONLY == 0 }
func (h *handle) writable() bool { return h.flag&(os.O_WRONLY|os.O_RDWR) != 0 }

// overflows reports whether p, placed at off, would end past the largest offset.
func overflows(p []byte, off int64) bool { return off > math.MaxInt64-int64(len(p)) }

// bufferAlignment is what O_DIRECT asks of a buffer's address. A disk may ask for a whole sector,
// but Go aligns every allocation of that size only this far, and the rest would not replay.
const bufferAlignment = 64

// checkAlignment reports whether O_DIRECT, if it is set, allows p at off. If not, it gives advice.
func (h *handle) checkAlignment(p []byte, off int64) bool {
	if h.flag&openDirect == 0 || len(p) == 0 {
		return true
	}
	aligned := off%sectorSize == 0 && len(p)%sectorSize == 0 && reflect.ValueOf(p).Pointer()%bufferAlignment == 0
	if !aligned {
		h.session.disk.host.Advise(h.name, adviceUnaligned)
	}
	return aligned
}

func (h *handle) Read(p []byte) (int, error) {
	if h.node == nil {
		return 0, h.fail("read", fs.ErrClosed)
	}
	n, err := h.ReadAt(p, h.offset)
	h.offset += int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

func (h *handle) ReadAt(p []byte, off int64) (int, error) {
	switch {
	case off < 0:
		return 0, h.fail("readat", errNegativeOffset)
	case len(p) == 0:
		return 0, nil
	case h.node == nil:
		return 0, h.fail("read", fs.ErrClosed)
	case !h.readable():
		return 0, h.fail("read", syscall.EBADF)
	case overflows(p, off) || !h.checkAlignment(p, off):
		return 0, h.fail("read", syscall.EINVAL)
	case h.node.isDir():
		return 0, h.fail("read", syscall.EISDIR)
	}
	return h.session.disk.read(h.node, h.name, p, off)
}

// writeOffset returns where the next Write begins.
func (h *handle) writeOffset() int64 {
	if h.flag&os.O_APPEND != 0 && h.node != nil {
		return h.node.size()
	}
	return h.offset
}

func (h *handle) Write(p []byte) (int, error) {
	off := h.writeOffset()
	n, err := h.write(p, off)
	if n > 0 {
		h.offset = off + int64(n)
	}
	return n, err
}

func (h *handle) WriteAt(p []byte, off int64) (int, error) {
	switch {
	case h.flag&os.O_APPEND != 0:
		return 0, errWriteAtOnAppend
	case off < 0:
		return 0, h.fail("writeat", errNegativeOffset)
	case len(p) == 0:
		return 0, nil
	}
	return h.write(p, off)
}

func (h *handle) write(p []byte, off int64) (int, error) {
	d := h.session.disk
	switch {
	case h.node == nil:
		return 0, h.fail("write", fs.ErrClosed)
	case !h.writable():
		return 0, h.fail("write", syscall.EBADF)
	case overflows(p, off) || !h.checkAlignment(p, off):
		return 0, h.fail("write", syscall.EINVAL)
	case d.host.DrawError(Storing):
		return 0, h.fail("write", syscall.EIO)
	}
	if n := d.write(h.node, p, off); n < len(p) {
		if off+int64(n) < h.node.size() {
			d.host.Advise(h.name, adviceHole)
		}
		return n, h.fail("write", syscall.ENOSPC)
	}
	return len(p), nil
}

func (h *handle) Seek(offset int64, whence int) (int64, error) {
	if h.node == nil {
		return 0, h.fail("seek", fs.ErrClosed)
	}
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += h.offset
	case io.SeekEnd:
		offset += h.node.size()
	default:
		return 0, h.fail("seek", syscall.EINVAL)
	}
	if offset < 0 { // as it also is after an overflow
		return 0, h.fail("seek", syscall.EINVAL)
	}
	h.offset = offset
	return offset, nil
}

func (h *handle) Truncate(size int64) error {
	d := h.session.disk
	switch {
	case h.node == nil:
		return h.fail("truncate", fs.ErrClosed)
	case size < 0 || !h.writable():
		return h.fail("truncate", syscall.EINVAL)
	}
	d.truncate(h.node, size)
	return nil
}

func (h *handle) Sync() error {
	if h.node == nil {
		return h.fail("sync", fs.ErrClosed)
	}
	return h.session.disk.sync(h.node, h.name, h.session.syncVersion)
}

func (h *handle) Stat() (fs.FileInfo, error) {
	if h.node == nil {
		return nil, h.fail("stat", fs.ErrClosed)
	}
	return h.node.info(path.Base(h.name)), nil
}

func (h *handle) Lock() error {
	switch {
	case h.node == nil:
		return h.fail("lock", fs.ErrClosed)
	case h.node.lockedBy != nil && h.node.lockedBy != h:
		return h.fail("lock", disk.ErrLocked)
	}
	h.node.lockedBy = h
	return nil
}

func (h *handle) CheckName() error {
	if n, err := h.session.disk.find(h.name); err != nil || n != h.node {
		return h.fail("stat", syscall.ENOENT)
	}
	return nil
}

// CopyAccess copies only the mode, since all files have one owner.
func (h *handle) CopyAccess(from fs.FileInfo) error {
	if h.node == nil {
		return h.fail("chmod", fs.ErrClosed)
	}
	h.node.mode = h.node.mode.Type() | from.Mode().Perm()
	return nil
}

// Interrupt does nothing, since no simulated call waits for a peer.
func (*handle) Interrupt(time.Duration) {}

func (h *handle) Close() error {
	if h.node == nil {
		return h.fail("close", fs.ErrClosed)
	}
	h.session.handles.Remove(&h.listed)
	if h.node.lockedBy == h {
		h.node.lockedBy = nil
	}
	h.node.handles--
	h.session.disk.freeIfUnused(h.node)
	h.node = nil
	return nil
}
