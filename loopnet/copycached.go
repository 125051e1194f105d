package loopnet

import (
	"errors"
	"io"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// minCachedSend is the size below which the checks before a sendfile cost more than the copy that it saves.
const minCachedSend = 128 << 10

// sendableOf returns nil unless src is a *loopfs.File of l that may have pages in the kernel's cache.
func sendableOf(l *loop.Loop, src io.Reader) disk.Sendable {
	files := loop.Local(l, func(*loop.Loop) *disk.Sendables { return new(disk.Sendables) })
	if files.Of == nil {
		return nil
	}
	return files.Of(src)
}

// sendCached copies from a *loopfs.File, which is both src and file. It sends what the kernel has
// cached, and reads the rest. Only a Read ends the copy, so it sees what has been appended meanwhile.
func (c *copier) sendCached(src io.Reader, file disk.Sendable) error {
	// The file is asked before each system call, since anything may happen while dst is full.
	send := func(out sock.Splicer, size int) (int, error) {
		fd, ok := file.PrepareSend(size)
		if !ok {
			return 0, errors.ErrUnsupported
		}
		return out.SendFile(fd, size)
	}
	for {
		err := errors.ErrUnsupported
		if size := c.allowed(min(file.Unsent(), maxCopyStep)); size >= minCachedSend {
			err = c.writeDirect(size, send)
		}
		if err == errors.ErrUnsupported {
			err = c.readAndWrite(src)
		}
		if err != nil {
			return err
		}
	}
}

// readAndWrite copies one step's worth in the ordinary way.
func (c *copier) readAndWrite(src io.Reader) (err error) {
	buf := borrowScratch()
	for end := c.written + maxCopyStep; err == nil && c.written < end; {
		err = c.copyChunk(src, buf[:c.allowed(copyChunk)])
	}
	scratchPool.Put(buf) // not deferred: if the task is unwound, a helper may still be reading into it
	return err
}

// copyChunk makes one Read and one Write. An empty buf means that the limit has been reached.
func (c *copier) copyChunk(src io.Reader, buf []byte) error {
	if len(buf) == 0 {
		return io.EOF
	}
	n, err := src.Read(buf)
	if n > 0 {
		if err := c.writeChunk(buf[:n]); err != nil {
			return err
		}
	}
	return err
}
