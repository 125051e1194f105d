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
	t, err := c.cfg.network.beginWait(c)
	if err != nil {
		return 0, err
	}
	n, err := c.read(t, p)
	return n, c.opError("read", err)
}

func (c *Conn) read(t *loop.Task, p []byte) (int, error) {
	q := &c.queues().read
	c.taskStyle = true
	if c.phase == open && q.expired() {
		return 0, os.ErrDeadlineExceeded
	}
	var interrupted error
	for {
		n, err := c.tryRead(p)
		if err != syscall.EAGAIN {
			return n, err
		}
		if interrupted != nil {
			return 0, interrupted
		}
		if c.listen(); c.phase != open {
			continue
		}
		if interrupted = q.wait(t); interrupted != nil {
			c.drained = false // have a last look
		}
	}
}

func (c *Conn) tryRead(p []byte) (int, error) {
	switch {
	case c.phase != open:
		return 0, c.closedError()
	case c.onData != nil:
		panic("loopnet: Read on a connection that has an OnData function")
	case len(p) == 0:
		return 0, nil
	case c.held():
		return 0, syscall.EAGAIN
	case c.hasInput() || c.drained:
	case c.tls != nil:
		if c.fill(); c.phase != open {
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
	n := copy(p, c.in.bytes())
	if c.in.discard(n); c.in.len() == 0 || c.kind == sock.Messages {
		c.buffers().release(&c.in)
	}
	return n, nil
}

// hasInput reports whether there are bytes or an error to hand out.
func (c *Conn) hasInput() bool {
	return c.in != nil || c.inputEnded || c.ending != nil && c.ending.readErr != nil
}

// listen asks for the next event. The request stays between reads, which saves
// two system calls on each, until an event goes unused for a whole turn.
func (c *Conn) listen() {
	c.taskStyle, c.listening = true, true
	c.watch()
}

func (c *Conn) noteReadable() {
	if c.drained {
		c.drained = false
		c.idle.touch()
	} else if c.queues().read.empty() {
		c.listening = false
		c.watch()
	}
	c.waits.wakeReaders()
}

// Ready reports whether Read would return at once. It makes a Conn a source for Select.
func (c *Conn) Ready() bool {
	c.taskStyle = true
	if c.phase != open || c.queues().read.expired() {
		return true
	}
	if c.held() || c.onData != nil {
		return false
	}
	if !c.hasInput() && (!c.drained || !c.listening) {
		c.fill()
	}
	if !c.hasInput() {
		c.listen()
	}
	return c.hasInput() || c.phase != open
}

// Subscribe implements loop.Awaitable.
func (c *Conn) Subscribe(w loop.Waker) {
	c.queues().read.subscribe(w)
	c.listen()
}

// Unsubscribe implements loop.Awaitable.
func (c *Conn) Unsubscribe(w loop.Waker) { c.queues().read.unsubscribe(w) }
