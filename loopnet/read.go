package loopnet

import (
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// Read suspends the running task until there is input. After a cancellation or
// a deadline nothing is lost, and the connection is still usable. It panics if
// the connection has an OnData function.
func (c *Conn) Read(p []byte) (int, error) {
	t, err := c.origin.network.beginWait(c)
	if err != nil {
		return 0, err
	}
	n, err := c.read(t, func() (int, error) { return c.tryRead(p) })
	c.passInputOn()
	return n, c.opError("read", err)
}

// read calls try, and waits for input whenever that returns EAGAIN.
func (c *Conn) read(t *loop.Task, try func() (int, error)) (int, error) {
	w := c.queues()
	c.claimInput()
	inTime := w.inputBeatDeadline
	w.inputBeatDeadline = false
	if c.phase == open && w.read.expired() && !inTime {
		return 0, os.ErrDeadlineExceeded
	}
	var interrupted error
	for {
		n, err := try()
		if err != syscall.EAGAIN {
			return n, err
		}
		if interrupted != nil {
			return 0, interrupted
		}
		c.awaitInput()
		if c.phase != open {
			continue
		}
		interrupted = w.read.wait(t)
		if interrupted != nil {
			c.expectInput() // input that arrived at the same time wins
		}
	}
}

// tryRead returns EAGAIN if Read has to wait.
func (c *Conn) tryRead(p []byte) (int, error) {
	if c.writeState == writeFailed {
		c.expectInput() // the connection may close before the next event could bring its EOF
	}
	switch {
	case c.phase != open:
		return 0, c.closedError()
	case c.onData != nil:
		panic("loopnet: Read on a connection that has an OnData function")
	case len(p) == 0:
		return 0, nil
	case c.held():
		return 0, syscall.EAGAIN
	case c.unsplice() || c.hasInput() || c.socketInput == drained:
	case c.tls != nil:
		c.fillForRead(len(p))
		if c.phase != open {
			return 0, c.closedError()
		}
	default:
		n, err := c.readSocket(p)
		if err == nil {
			return n, nil
		}
		c.noteReadError(err)
	}
	if c.in == nil {
		return 0, c.takeReadError()
	}
	if c.in.len() >= windowBytes { // as for so many in the socket, each Read counts as progress
		c.idle.restart()
	}
	n := copy(p, c.in.bytes())
	if c.kind == sock.Messages { // the rest of the message is dropped
		c.buffers().release(&c.in)
	} else {
		c.in = c.buffers().discard(c.in, n)
	}
	return n, nil
}

// fillForRead buffers input for a Read of size bytes. After the deadline no further Read
// can succeed, so it takes all that fits, as a read straight from the socket would.
func (c *Conn) fillForRead(size int) {
	for range maxReadsBeforeTimer {
		if !c.fill() || c.socketInput != maybeReadable || c.readState != receiving || c.phase != open ||
			c.in.len() >= size || !c.waits.read.expired() {
			return
		}
	}
}

// awaitInput watches the socket for input on behalf of tasks.
func (c *Conn) awaitInput() {
	c.claim = awaited
	c.watch()
}

// noteReadable handles a read event while tasks take the input.
func (c *Conn) noteReadable() {
	q := &c.queues().read
	if c.socketInput == drained {
		c.expectInput()
		c.idle.restart()
	} else if q.empty() { // the last event has gone unused for a whole turn
		c.claim = claimed
		c.watch()
	}
	q.wakeForEvent(c.loop())
}

// passInputOn makes sure that buffered input reaches the tasks that are waiting. It lets
// the running task go first, and wakes the next only if that one has left something.
func (c *Conn) passInputOn() {
	w := c.waits
	if w.read.empty() || w.passingInputOn || !c.hasInput() {
		return
	}
	w.passingInputOn = true
	c.loop().CallSoon(func() {
		w.passingInputOn = false
		c.wakeForInput()
	})
}

// wakeForInput wakes one reader for buffered input, or all of them for its end.
func (c *Conn) wakeForInput() {
	switch {
	case c.waits == nil || c.held() || !c.hasInput():
	case c.in == nil && c.readState != receiving:
		c.waits.read.wakeAll()
	default:
		c.waits.read.wakeOne()
	}
}
