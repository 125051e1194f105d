package loopnet

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/sock"
)

// asSpliceFile returns nil unless w is an *os.File or a *loopfs.File, on a system that has splice.
func asSpliceFile(w io.Writer) disk.SpliceFile {
	if f, ok := w.(*os.File); ok {
		return disk.SpliceOSFile(f)
	}
	return disk.AsSpliceFile(w)
}

// sendFile sends a regular file as far as its present size. It leaves the end to Read,
// since the file may have grown, and those under /proc claim to be empty.
func (c *copier) sendFile(f *os.File) error {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return errors.ErrUnsupported
	}
	offset, err := f.Seek(0, io.SeekCurrent)
	raw, rawErr := f.SyscallConn()
	if err != nil || rawErr != nil {
		return errors.ErrUnsupported
	}
	send := func(out sock.Splicer, size int) (n int, err error) {
		if raw.Control(func(fd uintptr) { n, err = out.SendFile(int(fd), size) }) != nil {
			return 0, errors.ErrUnsupported // it has been closed, as Read will say
		}
		return n, err
	}
	for {
		size := c.allowed(min(info.Size()-offset-c.written, maxCopyStep))
		if size <= 0 {
			return errors.ErrUnsupported
		}
		if err := c.writeDirect(size, send); err != nil {
			return err
		}
	}
}

// spliceFile copies from a *loopfs.File. A sendfile on the loop could wait for the disk. So a file
// helper splices the pages into a pipe, which pins them in memory, and the loop sends them from there.
func (c *copier) spliceFile(f disk.SpliceFile) (err error) {
	for err == nil {
		switch {
		case c.pipe != nil:
			err = c.writeDirect(c.pipe.Len(), func(out sock.Splicer, _ int) (int, error) { return out.SpliceFrom(c.pipe) })
			c.releaseEmptyPipe()
		case c.allowed(1) == 0:
			return io.EOF
		default:
			err = c.readFile(f)
		}
	}
	if unsent := int64(c.pipe.Len()); unsent > 0 {
		_ = c.task.Shield(func() error { // it fails only if the file has been closed
			_, err := f.Seek(-unsent, io.SeekCurrent)
			return err
		})
	}
	return err
}

// readFile fills a pipe from f. If all the pipes are in use, it copies one chunk.
func (c *copier) readFile(f disk.SpliceFile) error {
	if err := c.borrowPipe(); err != nil {
		return err
	}
	if c.pipe != nil {
		err := c.pipe.Fill(func(w *os.File) (int, error) { return f.Splice(w, c.allowed(maxCopyStep)) })
		c.releaseEmptyPipe()
		return err
	}
	buf := borrowScratch()
	n, err := f.Read(buf[:c.allowed(copyChunk)])
	if n > 0 {
		err = c.writeChunk(buf[:n])
	}
	scratchPool.Put(buf) // not deferred: if the task is unwound, a helper may still be filling it
	return err
}

// drainToFile writes all that the pipe holds of src's input. A file's call cannot be
// interrupted, so meanwhile other readers of src go on from the bytes after those.
func (c *copier) drainToFile(src *Conn) error {
	c.owned, c.draining = min(c.pipe.Len(), copyChunk), true
	n := c.pipe.Drain(c.dstFile.SpliceFrom)
	var err error
	if c.pipe.Len() > 0 { // the disk is full, say, or the file is open for appending
		rest, takeErr := c.pipe.TakeAll()
		written, writeErr := c.dstFile.Write(rest)
		src.unread(rest[written:])
		n, err = n+written, cmp.Or(writeErr, takeErr, errors.ErrUnsupported)
	}
	c.owned, c.draining, src.waits.splicing = 0, false, nil
	if c.releaseEmptyPipe(); n > copyChunk { // the later chunks count as read just now
		src.idle.restart()
	}
	c.consume(n)
	c.written += int64(n)
	c.countFurtherChunks(n)
	return err
}
