package loopnet

import (
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// Write suspends the running task until the kernel has taken p, after anything
// that Send has queued. Writes of several tasks do not interleave. With TLS it
// may return with the last 64 KiB still buffered, and an interrupted Write
// leaves the connection usable.
func (c *Conn) Write(p []byte) (int, error) {
	t, err := c.cfg.network.beginWait(nil)
	if err != nil {
		return 0, err
	}
	n, err := c.write(t, p)
	return n, c.opError("write", err)
}

func (c *Conn) write(t *loop.Task, p []byte) (written int, err error) {
	q := &c.queues().write
	if c.onEOF == nil { // a task that only writes sets OnEOF to hear of the end
		c.claimInput()
	}
	if c.phase == open && q.expired() {
		return 0, os.ErrDeadlineExceeded
	}
	for c.writeBuffered(); c.sendable() == nil && (c.writeState == midWrite || c.out != nil); {
		if err != nil {
			return 0, err
		}
		err = c.awaitRoom(t)
	}
	if err := c.sendable(); err != nil {
		return 0, err
	}
	c.writeState = midWrite
	defer c.endWrite()
	for interrupted := err; ; interrupted = c.awaitRoom(t) {
		n, err := c.tryWrite(p[written:])
		switch written += n; {
		case err != syscall.EAGAIN:
			return written, err
		case interrupted != nil:
			return written, interrupted
		}
	}
}

// tryWrite returns EAGAIN unless it took all of p.
func (c *Conn) tryWrite(p []byte) (n int, err error) {
	if err := c.sendable(); err != nil {
		return 0, err
	}
	if c.tls != nil {
		return c.tryWriteTLS(p)
	}
	if c.room != socketFull {
		n, err = c.writeSocket(p)
	}
	if c.room == socketFull {
		return n, syscall.EAGAIN
	}
	if err != nil && c.kind != sock.Messages {
		c.failOutput(err) // the kernel tells of a reset only once, and a read would now find an EOF
	}
	return n, err
}

func (c *Conn) awaitRoom(t *loop.Task) error {
	if c.watch(); c.phase != open {
		return nil
	}
	return c.waits.write.wait(t)
}

func (c *Conn) endWrite() {
	if c.writeState == midWrite {
		c.writeState = writable
	}
	c.tls.sendPostponed()
	c.waits.wakeWriters()
	if c.out != nil {
		c.flushSoon()
	}
}
