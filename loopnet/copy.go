package loopnet

import (
	"errors"
	"io"
	"os"
	"syscall"

	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

const (
	// copyChunk is the size of io.Copy's buffer. Copy keeps the rules of a loop with that buffer.
	copyChunk = 32 << 10
	// maxCopyStep bounds what one system call moves.
	maxCopyStep = kernel.SplicePipeSize
)

// Copy is [io.Copy], and keeps the bytes in the kernel where it can. On Linux it uses splice or
// sendfile if one end is a *Conn and the other is a *Conn or a regular *os.File. The source may
// be inside an *io.LimitedReader. The types must be exactly those, so a wrapper that embeds one
// is never bypassed. A Conn must be a stream or a pipe, with no TLS.
//
// The bytes, errors, deadlines, idle timeouts, fairness and fake time are those of a loop of Read
// and Write. The count is what dst took. An interrupted Copy loses at most 32 KiB: anything more
// that it had taken goes back to src.
//
// An *os.File must not change until the peer has read it, since the kernel sends its pages and
// not a copy. It blocks the loop whenever its Read or Write would, which a *loopfs.File never does.
func Copy(dst io.Writer, src io.Reader) (int64, error) {
	c := copier{writer: dst}
	switch err := c.run(src); err {
	case io.EOF:
		return c.written, nil
	case errors.ErrUnsupported:
		n, err := io.Copy(dst, src)
		return c.written + n, err
	default:
		return c.written, err
	}
}

// splices reports whether the kernel can move c's bytes. It is false for nil.
func (c *Conn) splices() bool {
	if c == nil || c.tls != nil || c.kind == sock.Messages {
		return false
	}
	_, ok := c.stream.(sock.Splicer)
	return ok
}

// A copier is the part of a Copy that runs in the kernel. Its methods return io.EOF when the
// copy is complete, and a bare errors.ErrUnsupported to leave the rest to Read and Write.
type copier struct {
	task    *loop.Task
	network *Network
	writer  io.Writer          // the destination
	dst     *Conn              // the same, if it is a Conn
	dstFile syscall.RawConn    // the same, if it is a regular file
	limit   *io.LimitedReader  // nil if there is none
	pipe    *kernel.SplicePipe // nil unless it holds bytes, or is being filled
	written int64

	// While a chunk from a Conn is being written, no other reader may have it.
	owned     int    // how much of it is in the pipe
	unspliced []byte // what is left of it, if the pipe had to be emptied
}

func (c *copier) run(src io.Reader) error {
	c.limit, _ = src.(*io.LimitedReader)
	if c.limit != nil {
		src = c.limit.R
	}
	defer c.discardPipe()
	srcConn, _ := src.(*Conn)
	if file, ok := c.writer.(*os.File); ok && c.begin(srcConn) {
		return c.receiveFile(file, srcConn)
	}
	c.dst, _ = c.writer.(*Conn)
	if !c.begin(c.dst) {
		return errors.ErrUnsupported
	}
	if srcConn.splices() && srcConn.loop() == c.dst.loop() {
		return c.spliceConn(srcConn)
	}
	if file, ok := src.(*os.File); ok {
		return c.sendFile(file)
	}
	return errors.ErrUnsupported
}

// begin reports whether conn splices and a task of its loop is running. If so, the copy belongs to that task.
func (c *copier) begin(conn *Conn) bool {
	if conn.splices() {
		c.task, c.network = conn.loop().Current(), conn.origin.network
	}
	return c.task != nil
}

// allowed returns how many of n more bytes are within the limit.
func (c *copier) allowed(n int64) int {
	if c.limit != nil {
		n = min(n, max(c.limit.N, 0))
	}
	return int(n)
}

// consume counts n bytes of the source against the limit.
func (c *copier) consume(n int) {
	if c.limit != nil {
		c.limit.N -= int64(n)
	}
}

// writeChunk writes bytes that were read in the ordinary way.
func (c *copier) writeChunk(p []byte) error {
	c.consume(len(p))
	n, err := c.writer.Write(p)
	c.written += int64(n)
	return err
}

// writeDirect is a Write of the next chunk of the size bytes that are at hand. Each call of send
// offers the kernel all that is left of them, so it usually moves more than the chunk. It waits
// for the chunk alone, so that the source and other writers get their turns as often as usual.
func (c *copier) writeDirect(size int, send func(out sock.Splicer, left int) (int, error)) error {
	dst, chunk := c.dst, min(size, copyChunk)
	if err := c.task.CheckpointFor(nil); err != nil {
		return err
	}
	n, err := dst.write(c.task, chunk, func(written int) (int, error) {
		switch {
		case dst.tls != nil: // it has started meanwhile
			return 0, errors.ErrUnsupported
		case dst.room == socketFull:
			return 0, syscall.EAGAIN
		}
		n, err := send(dst.stream.(sock.Splicer), size-written)
		if err == errors.ErrUnsupported {
			return 0, err
		}
		dst.noteWrite(n, size-written, err)
		if err == nil && written+n < chunk {
			err = syscall.EAGAIN
		} else if err != nil && err != syscall.EAGAIN {
			dst.failOutput(err)
		}
		return n, err
	})
	dst.watch()
	c.consume(n)
	c.written += int64(n)
	if err == errors.ErrUnsupported {
		return err
	}
	c.countFurtherChunks(n)
	return dst.opError("write", err)
}

// countFurtherChunks follows a step that moved n bytes. A Read and a Write of each
// chunk after the first would have counted against the task's share of the turn.
func (c *copier) countFurtherChunks(n int) {
	for range 2 * ((n - 1) / copyChunk) {
		_ = c.task.CheckpointFor(nil) // a cancellation is left for the next wait
	}
}

// borrowPipe leaves c.pipe nil if all the pipes are in use.
func (c *copier) borrowPipe() (err error) {
	c.pipe, err = c.network.pipes.get()
	return err
}

func (c *copier) releaseEmptyPipe() {
	if c.pipe != nil && c.pipe.Len() == 0 {
		c.network.pipes.put(c.network.loop, c.pipe)
		c.pipe = nil
	}
}

// discardPipe closes a pipe that still has bytes.
func (c *copier) discardPipe() {
	if c.pipe != nil {
		c.network.pipes.discard(c.pipe)
	}
}
