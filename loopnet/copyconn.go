package loopnet

import (
	"cmp"
	"errors"
	"io"

	"github.com/tickloop/tickloop/internal/sock"
)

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
	err := c.writeDirect(c.pipe.Len(), func(out sock.Splicer, _ int) (int, error) {
		if c.pipe == nil { // somebody else wanted the input
			return 0, errors.ErrUnsupported
		}
		n, err := c.pipe.Drain(out)
		if n > c.owned { // the rest counts as read just now
			src.idle.restart()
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
	case src.phase != open || src.held():
		src.unsplice() // so that the end of a pause finds it
		return nil
	case src.tls != nil || src.onData != nil:
		return errors.ErrUnsupported
	case c.pipe != nil:
		src.idle.restart()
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
