package loopnet

import (
	"io"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
)

// input is the receiving side of a Conn.
type input struct {
	in     *buffer // received and unconsumed; on a message socket, one message
	onData func(data []byte) (consumed int)
	onEOF  func()

	paused     bool
	taskStyle  bool // the input is left for tasks, unless there is an OnData
	drained    bool // a read would find nothing, until the next event
	listening  bool // tasks want the next event
	offering   bool // OnData is running, with in set aside
	reoffering bool // OnData is to see in again, without new bytes
	inputEnded bool // nothing will follow in; with TLS, that may be before socketEnded
	endHandled bool
}

func (c *Conn) readByTasks() bool { return c.taskStyle && c.onData == nil }

// held reports whether the user or backpressure has stopped the input.
func (c *Conn) held() bool { return c.paused || c.overHighWater() }

func (c *Conn) wantsInput() bool {
	switch {
	case c.phase != open:
		return c.phase != connecting && c.discards()
	case c.inputEnded || c.held():
		return false
	case c.onData != nil:
		return true
	case c.taskStyle:
		return c.listening
	default: // nobody takes bytes yet, but somebody wants to hear of the end
		return c.in == nil && (c.onEOF != nil || c.onClose != nil)
	}
}

// readSocket is one read. Its error is EAGAIN, io.EOF or a failure.
func (c *Conn) readSocket(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	for err == syscall.EINTR {
		n, err = c.stream.Read(p)
	}
	switch err {
	case nil:
		c.drained = n < len(p) && c.kind != sock.Messages
		c.idle.touch()
	case syscall.EAGAIN:
		c.drained = true
	default:
		c.socketEnded = err == io.EOF || c.kind != sock.Messages
	}
	return n, err
}

// fill moves what one read gives into c.in.
func (c *Conn) fill() {
	scratch := borrowScratch()
	defer scratchPool.Put(scratch)
	switch n, err := c.readSocket(scratch[:]); {
	case c.tls != nil:
		c.decrypt(scratch[:n], err)
	case err == nil:
		c.in = c.buffers().append(c.in, scratch[:n])
	default:
		c.noteReadError(err)
	}
}

// noteReadError records how the input ended. The error of a message socket is handed out once, and ends nothing.
func (c *Conn) noteReadError(err error) {
	if err == syscall.EAGAIN {
		return
	}
	c.inputEnded = err == io.EOF || c.kind != sock.Messages
	if err != io.EOF {
		c.end().readErr = err
	}
}

// takeReadError returns what follows the buffered input: EAGAIN, io.EOF or a failure.
func (c *Conn) takeReadError() error {
	switch e := c.ending; {
	case e != nil && e.readErr != nil:
		err := e.readErr
		if !c.inputEnded {
			e.readErr = nil
		}
		return err
	case c.inputEnded:
		return io.EOF
	default:
		return syscall.EAGAIN
	}
}

// PauseReading stops the input until ResumeReading: OnData and OnEOF are not
// called and Read waits. The peer is held back once the kernel's buffer is full.
func (c *Conn) PauseReading() {
	c.paused = true
	c.watch()
}

// ResumeReading ends a pause. Paused or not, it has any unconsumed bytes offered
// to OnData again, after the caller has returned.
func (c *Conn) ResumeReading() {
	c.paused = false
	c.restartInput()
}

func (c *Conn) restartInput() {
	c.waits.wakeReaders()
	if c.in != nil || c.inputEnded {
		c.reoffer()
	}
	c.watch()
}

func (c *Conn) reoffer() {
	if c.reoffering || c.phase != open {
		return
	}
	c.reoffering = true
	c.loop().CallSoon(func() {
		if c.reoffering {
			c.deliver()
		}
	})
}
