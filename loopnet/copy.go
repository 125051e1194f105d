package loopnet

import (
	"cmp"
	"errors"
	"io"
	"net"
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
// sendfile if one end is a *Conn and the other is a *Conn or a regular *os.File, and for the cached
// parts of a source that is a read-only *loopfs.File. The source may be inside an *io.LimitedReader.
// The types must be exactly those, so a wrapper that embeds one is never bypassed. A Conn must be a
// stream or a pipe, with no TLS.
//
// The bytes, errors, deadlines, idle timeouts, fairness and fake time are those of a loop of Read
// and Write. The count is what dst took. An interrupted Copy loses at most 32 KiB: anything more
// that it had taken goes back to src.
//
// A file must not change until the peer has read it, since the kernel sends its pages
// and not a copy. An *os.File blocks the loop whenever its Read or Write would; a *loopfs.File never does.
//
// The process has 16 pipes for splice, and a copy holds one only while it has bytes in it. While none is
// free, bytes go through a buffer.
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
	if file := sendableOf(c.dst.loop(), src); file != nil {
		return c.sendCached(src, file)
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
	if _, unix := dst.LocalAddr().(*net.UnixAddr); unix && dst.idle != nil {
		size = chunk // the kernel shows a reader's progress only when it has finished all that one call sent
	}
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
	c.pipe, err = pipes.get()
	return err
}

func (c *copier) releaseEmptyPipe() {
	if c.pipe != nil && c.pipe.Len() == 0 {
		c.network.keepPipe(c.pipe)
		c.pipe = nil
	}
}

// discardPipe closes a pipe that still has bytes.
func (c *copier) discardPipe() {
	if c.pipe != nil {
		pipes.discard(c.pipe)
	}
}

// spliceConn copies from a connection. What the pipe holds still counts as
// src's input, so every chunk of it obeys src's deadline, pause and close.
func (c *copier) spliceConn(src *Conn) (err error) {
	defer func() {
		if c.pipe != nil {
			src.unsplice()
		}
	}()
	for err == nil {
		if c.allowed(1) == 0 {
			return io.EOF
		}
		err = c.spliceStep(src)
	}
	return err
}

// spliceStep stands for one Read and one Write.
func (c *copier) spliceStep(src *Conn) error {
	if err := c.task.CheckpointFor(src); err != nil {
		return err
	}
	var scratch *[readSize]byte // holds the bytes, if they could not be spliced
	n, err := src.read(c.task, func() (int, error) {
		if err := c.fillPipe(src); err != nil || c.pipe != nil && src.phase == open {
			return 0, err
		}
		buf := borrowScratch()
		n, err := src.tryRead(buf[:c.allowed(copyChunk)])
		if n > 0 {
			scratch = buf
		} else {
			scratchPool.Put(buf)
		}
		return n, err
	})
	src.passInputOn()
	switch {
	case err == errors.ErrUnsupported:
		return err
	case err != nil:
		return src.opError("read", err)
	case scratch != nil:
		defer scratchPool.Put(scratch)
		return c.writeChunk(scratch[:n])
	case c.dstFile != nil:
		return c.drainToFile(src)
	}
	return c.writeSpliced(src)
}

// writeSpliced writes from the pipe. The first chunk is the copier's own, as if it had been read.
func (c *copier) writeSpliced(src *Conn) error {
	c.owned = min(c.pipe.Len(), copyChunk)
	err := c.writeDirect(c.pipe.Len(), func(out sock.Splicer, left int) (int, error) {
		if c.pipe == nil { // somebody else wanted the input
			return 0, errors.ErrUnsupported
		}
		n, err := c.pipe.Drain(out, left)
		if n > c.owned { // the rest counts as read just now
			src.idle.noteInputTaken()
		}
		c.owned = max(0, c.owned-n)
		c.releaseEmptyPipe()
		if c.pipe == nil {
			src.waits.splicing = nil
		}
		return n, err
	})
	if err == errors.ErrUnsupported {
		src.unsplice()
	}
	rest := c.unspliced
	c.owned, c.unspliced = 0, nil
	if err != errors.ErrUnsupported || len(rest) == 0 {
		c.consume(len(rest))
		return err
	}
	return cmp.Or(c.writeChunk(rest), err)
}

// fillPipe splices from src if a Read would go to its socket. Whatever
// else there is to hand out, such as an EOF, it leaves for tryRead.
func (c *copier) fillPipe(src *Conn) error {
	switch {
	case src.phase != open || src.inputStopped():
		src.unsplice() // so that the end of a pause finds it
		return nil
	case src.tls != nil || src.onData != nil:
		return errors.ErrUnsupported
	case c.pipe != nil:
		src.idle.noteInputTaken()
		return nil
	case src.hasInput() || src.socketInput == drained || src.waits.splicing != nil:
		return nil
	}
	if err := c.borrowPipe(); c.pipe == nil {
		return err
	}
	limit := c.allowed(maxCopyStep)
	n, err := c.pipe.Fill(src.stream.(sock.Splicer), limit)
	c.releaseEmptyPipe()
	switch {
	case err == errors.ErrUnsupported:
		return err
	case err != nil:
		src.noteReadError(src.noteRead(0, limit, err))
	case n > 0:
		src.waits.splicing = c
		return src.noteRead(n, limit, nil)
	}
	return nil
}

// unsplice moves the input that a Copy has in its pipe to c.in, and reports
// whether there was any. It must come before anything else reads the socket.
func (c *Conn) unsplice() bool {
	if c.waits == nil || c.waits.splicing == nil {
		return false
	}
	copier := c.waits.splicing
	c.waits.splicing = nil
	if c.phase != open {
		return false // the copier discards the pipe
	}
	data, err := copier.pipe.TakeAll()
	owned := min(copier.owned, len(data))
	copier.unspliced, data = data[:owned], data[owned:]
	if len(data) > 0 {
		c.in = c.buffers().append(c.in, data)
	}
	if err != nil {
		c.noteReadError(err)
	}
	copier.releaseEmptyPipe()
	c.restartInput()
	return len(data) > 0
}

// unreadInput returns how much has left the socket and waits for a Read.
func (c *Conn) unreadInput() int {
	if c.waits == nil || c.waits.splicing == nil {
		return c.in.len()
	}
	return c.waits.splicing.pipe.Len() - c.waits.splicing.owned
}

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
		src.idle.noteInputTaken()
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
