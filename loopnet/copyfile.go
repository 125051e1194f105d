package loopnet

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
)

// regularFile returns f's descriptor and size, or nil unless f is an open regular file.
func regularFile(f *os.File) (raw syscall.RawConn, size int64) {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0
	}
	raw, _ = f.SyscallConn() // it fails only for a nil file
	return raw, info.Size()
}

// sendFile sends a regular file as far as its present size. It leaves the end to Read,
// since the file may have grown, and those under /proc claim to be empty.
func (c *copier) sendFile(f *os.File) error {
	raw, fileSize := regularFile(f)
	if raw == nil {
		return errors.ErrUnsupported
	}
	offset, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return errors.ErrUnsupported
	}
	send := func(out sock.Splicer, size int) (n int, err error) {
		if raw.Control(func(fd uintptr) { n, err = out.SendFile(int(fd), size) }) != nil {
			return 0, errors.ErrUnsupported // it has been closed, as Read will say
		}
		return n, err
	}
	for {
		size := c.allowed(min(fileSize-offset-c.written, maxCopyStep))
		if size <= 0 {
			return errors.ErrUnsupported
		}
		if err := c.writeDirect(size, send); err != nil {
			return err
		}
	}
}

// receiveFile splices from src to f, if that is a regular file.
func (c *copier) receiveFile(f *os.File, src *Conn) error {
	c.dstFile, _ = regularFile(f)
	if c.dstFile == nil {
		return errors.ErrUnsupported
	}
	return c.spliceConn(src)
}

// drainToFile writes all that the pipe holds of src's input.
func (c *copier) drainToFile(src *Conn) error {
	var n int
	_ = c.dstFile.Control(func(fd uintptr) { n = c.pipe.DrainToFile(int(fd)) }) // a closed file takes nothing
	if n > copyChunk {                                                          // the later chunks count as read just now
		src.idle.restart()
	}
	c.consume(n)
	c.written += int64(n)
	c.countFurtherChunks(n)
	if c.pipe.Len() > 0 { // the disk is full, say, or the file is open for appending
		return errors.ErrUnsupported
	}
	src.waits.splicing = nil
	c.releaseEmptyPipe()
	return nil
}
