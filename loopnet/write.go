package loopnet

import (
	"cmp"
	"errors"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// Write suspends the running task until the kernel has taken p, after anything
// that Send has queued. Writes of several tasks go out in the order of their calls,
// and do not interleave. With TLS it may return with the last 64 KiB still buffered.
//
// An interrupted Write leaves the connection usable. If the connection is closed with
// nothing sent after it, the peer gets an error in place of the EOF.
//
// Do not call Write under a sync.Mutex that another task may want, as a shared
// log.Logger does: that task would block the whole loop. Use Send there.
func (c *Conn) Write(p []byte) (int, error) {
	t, err := c.origin.network.beginWait(nil)
	if err != nil {
		return 0, err
	}
	n, err := c.write(t, len(p), func(written int) (int, error) { return c.tryWrite(p[written:]) })
	if err == nil && c.kind == sock.Messages {
		c.paceWrite(t, n)
	}
	return n, c.opError("write", err)
}

// write takes its turn among the writers and calls try, which returns EAGAIN until size bytes
// are written. If try returns errors.ErrUnsupported, the caller sends the rest some other way.
func (c *Conn) write(t *loop.Task, size int, try func(written int) (int, error)) (written int, err error) {
	w := c.ensureWaits()
	if c.onEOF() == nil { // a task that only writes sets OnEOF to hear of the end
		c.claimInput()
	}
	if c.phase == open && w.write.expired() {
		return 0, os.ErrDeadlineExceeded
	}
	if err := c.takesOutput(); err != nil {
		return 0, err
	}
	locked, interrupted := w.writer.lock(t, &w.write)
	if !locked {
		return 0, cmp.Or(c.sendable(), interrupted)
	}
	outcome := c.writeState // an empty Write changes nothing
	if size > 0 {
		outcome = cutShort
	}
	defer func() { c.endWrite(outcome) }()

	c.sealRecord()
	c.writeBuffered()
	for ; c.out != nil && c.sendable() == nil; interrupted = c.awaitRoom(t) {
		if interrupted != nil {
			return 0, interrupted
		}
	}
	if err := c.sendable(); err != nil {
		return 0, err
	}
	c.writeState = midWrite
	for ; ; interrupted = c.awaitRoom(t) {
		if err := c.sendable(); err != nil {
			return written, err
		}
		n, err := try(written)
		written += n
		if n > 0 && written >= size || err == errors.ErrUnsupported {
			outcome = writable
		}
		if err != syscall.EAGAIN {
			return written, err
		}
		if interrupted != nil {
			return written, interrupted
		}
	}
}

// tryWrite returns EAGAIN unless it took all of p.
func (c *Conn) tryWrite(p []byte) (n int, err error) {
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
		c.failOutput(err)
	}
	return n, err
}

// awaitRoom suspends the task that holds the write lock until it may be able to go on.
func (c *Conn) awaitRoom(t *loop.Task) error {
	c.watch()
	if c.phase != open {
		return nil
	}
	return c.waits.writer.wait(t, &c.waits.write)
}

// wakeWriter wakes the one task that waits for room, if there is one.
func (c *Conn) wakeWriter() {
	if c.waits != nil {
		c.waits.writer.wakeHolder()
	}
}

// endWrite records how a Write ended, and lets the next one begin.
func (c *Conn) endWrite(outcome writeState) {
	if c.writeState < eofPending {
		c.writeState = outcome
		c.tls.sendPostponed()
	}
	c.waits.writer.unlock()
	if c.out != nil {
		c.flushSoon()
	}
}

// markCutShort records that what has been sent is incomplete, unless its end has been queued already.
func (c *Conn) markCutShort() {
	if c.writeState < eofPending {
		c.writeState = cutShort
	}
}

// interruptWrites fails the Writes that are waiting, and so leaves the stream incomplete if there are any.
func (c *Conn) interruptWrites() {
	if w := c.waits; w != nil {
		heldByHandshake := c.tlsStart > awaitingWrites
		if w.writer.held && !heldByHandshake || !w.writer.queue.Empty() {
			c.markCutShort()
		}
		w.write.wakeAll()
		if heldByHandshake {
			w.writer.wakeHolder()
		}
	}
}

// A writeLock lets one task write at a time, in the order of their calls. Only
// the holder waits for room, so room in the socket resumes one task.
type writeLock struct {
	queue  waiters
	holder loop.Waker // wakes the holder from its latest wait
	held   bool
}

// lock reports whether t now holds the lock. A task that must wait for it does
// so in q, whose deadline applies, and gives up if q wakes it.
//
// An error beside true means that the lock came at the same time as a deadline.
func (l *writeLock) lock(t *loop.Task, q *waitQueue) (locked bool, err error) {
	if !l.held {
		l.held = true
		return true, nil
	}
	w := t.Waker()
	l.queue.Add(w)
	defer l.queue.Remove(w)
	err = q.wait(t)
	return l.holder == w, err
}

// unlock hands the lock to the oldest waiter, so that no later call can take it first.
func (l *writeLock) unlock() {
	l.holder = l.queue.First()
	l.held = l.queue.WakeFirst()
}

// wait parks the holder t in q, until wakeHolder or q wakes it.
func (l *writeLock) wait(t *loop.Task, q *waitQueue) error {
	l.holder = t.Waker()
	return q.wait(t)
}

// park is wait with no queue, and so with no deadline.
func (l *writeLock) park(t *loop.Task) error {
	l.holder = t.Waker()
	return t.Park()
}

func (l *writeLock) wakeHolder() { l.holder.Wake() }
