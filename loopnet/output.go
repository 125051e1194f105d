package loopnet

import (
	"syscall"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// joinLimit is how many bytes may wait for the end of the turn. More are written at once.
const joinLimit = 64 << 10

// maxSalvageReads bounds the reads with which a connection that can no longer write collects its input.
const maxSalvageReads = 256

// output is the sending side of a Conn.
type output struct {
	out     *buffer // unsent; with TLS, encrypted
	onDrain func()

	sendState sendState
	queued    bool // with the flusher
	blocked   bool // the socket is full, until the next event
	writing   bool // a task is in the middle of a Write
	throttled bool // input was stopped by the high-water mark
	owesDrain bool
}

type sendState uint8

const (
	sending sendState = iota
	owesEOF
	sentEOF
	sendFailed
)

// Send queues a copy of p and never waits. The sends of one turn go out in one
// write. Watch Buffered and OnDrain to avoid the send limit, past which Send
// resets the connection and returns an error that matches ErrLimit.
//
// A message socket has no queue: Send writes one message or fails, with EAGAIN if there is no room.
func (c *Conn) Send(p []byte) error {
	switch err := c.sendable(); {
	case err != nil:
		return c.opError("write", err)
	case c.kind == sock.Messages:
		_, err := c.writeSocket(p)
		c.blocked = c.writing // only a Write waits for room
		return c.opError("write", err)
	case len(p) == 0:
		return nil
	case len(p) > c.cfg.sendLimit-c.Buffered():
		return c.exceedSendLimit()
	}
	c.owesDrain = true
	if c.tls != nil {
		return c.opError("write", c.sendTLS(p))
	}
	c.queue(p)
	return nil
}

// Buffered returns the number of bytes that the kernel has yet to take.
func (c *Conn) Buffered() int {
	if c.tls != nil {
		return c.out.len() + c.tls.postponed.len()
	}
	return c.out.len()
}

// OnDrain has fn called whenever all that Send accepted has been written, so that Buffered is back at zero.
func (c *Conn) OnDrain(fn func()) { c.onDrain = fn }

// CloseWrite sends an EOF after what is buffered, and leaves the connection
// reading. On a pipe it is Close. If the peer's EOF reaches an OnEOF function,
// before or after, the connection then closes itself.
func (c *Conn) CloseWrite() error {
	switch {
	case c.phase != open:
		return c.opError("close", c.closedError())
	case c.kind == sock.Pipe:
		return c.Close()
	}
	c.endOutput()
	c.waits.wakeWriters()
	c.cfg.network.flusher.add(c)
	return nil
}

func (c *Conn) endOutput() {
	if c.sendState == sending {
		c.tls.closeNotify()
		c.sendState = max(c.sendState, owesEOF) // unless that failed
	}
}

func (c *Conn) sendable() error {
	switch {
	case c.phase != open:
		return c.closedError()
	case c.sendState == sending:
		return nil
	case c.sendState == sendFailed:
		return c.ending.writeErr
	default:
		return syscall.EPIPE
	}
}

func (c *Conn) overHighWater() bool {
	return c.out != nil && c.Buffered() > c.cfg.highWater && c.cfg.listener != nil
}

func (c *Conn) exceedSendLimit() error {
	err := c.limitError("write", "send", c.cfg.sendLimit, "unsent")
	c.abort(err)
	return err
}

// queue adds p to the output. It calls none of the user's code.
func (c *Conn) queue(p []byte) {
	c.cfg.network.flusher.add(c)
	if c.out.len()+len(p) >= joinLimit {
		if c.writeBuffered(); c.out == nil {
			p = p[c.writeSome(p):]
		}
	}
	if len(p) == 0 || c.sendState == sendFailed {
		return
	}
	c.out = c.buffers().append(c.out, p)
	c.checkHighWater()
}

func (c *Conn) checkHighWater() {
	if c.overHighWater() {
		c.throttled = true
		c.watch()
	}
}

// writeSocket is one write.
func (c *Conn) writeSocket(p []byte) (int, error) {
	n, err := c.stream.Write(p)
	for err == syscall.EINTR {
		n, err = c.stream.Write(p)
	}
	if err == nil {
		c.idle.touch()
	}
	c.blocked = err == syscall.EAGAIN || err == nil && n < len(p)
	return n, err
}

// writeSome writes what it can of Send's bytes, which must not land inside those of a Write.
func (c *Conn) writeSome(p []byte) int {
	if c.blocked || c.writing && c.tls == nil || c.sendState == sendFailed {
		return 0
	}
	n, err := c.writeSocket(p)
	if err != nil && err != syscall.EAGAIN {
		c.failOutput(err)
	}
	return n
}

func (c *Conn) writeBuffered() {
	if out := c.out; out != nil {
		if out.discard(c.writeSome(out.bytes())); out.len() == 0 {
			c.buffers().release(&c.out)
			c.waits.wakeWriters()
		}
	}
}

func (c *Conn) failOutput(err error) {
	c.sendState, c.end().writeErr = sendFailed, err
	c.buffers().release(&c.out)
	c.waits.wakeWriters()
	c.cfg.network.flusher.add(c)
}

// flush writes what it can, and does whatever was waiting for that.
func (c *Conn) flush() {
	if c.phase != open && c.phase != flushing {
		return
	}
	c.writeBuffered()
	if c.throttled && !c.overHighWater() {
		c.throttled = false
		c.restartInput()
	}
	switch {
	case c.sendState == sendFailed:
		c.afterFailedOutput()
	case c.Buffered() > 0:
	case c.phase == flushing:
		c.linger()
	case c.phase == open:
		c.afterDrain()
	}
	c.watch()
}

func (c *Conn) afterDrain() {
	if c.sendState == owesEOF {
		c.sendEOF()
	}
	if c.owesDrain {
		if c.owesDrain = false; c.onDrain != nil {
			c.call(c.onDrain)
		}
	}
	c.closeIfBothEnded()
}

func (c *Conn) sendEOF() {
	c.sendState = sentEOF
	_ = c.stream.CloseWrite() // it fails only on a reset, which the reading side reports
}

// afterFailedOutput ends the connection, once the peer's last words have been
// delivered. Tasks find the error in their next Write, and may go on reading:
// their connection ends here only if OnClose waits and there is nothing to read.
func (c *Conn) afterFailedOutput() {
	if c.phase == open && c.readByTasks() {
		if c.onClose == nil {
			return
		}
		if !c.hasInput() {
			c.fill()
		}
		if c.in != nil {
			c.waits.wakeReaders()
			return
		}
	}
	c.drained = false
	for range maxSalvageReads {
		if !c.takesData() || c.drained || c.inputEnded {
			break
		}
		c.pump()
	}
	c.abort(c.opError("write", c.ending.writeErr))
}

// The flusher writes, once a turn, the connections that have new output.
type flusher struct {
	loop      *loop.Loop
	conns     container.Queue[*Conn]
	run       func()
	scheduled bool
}

func (f *flusher) init(l *loop.Loop) {
	f.loop = l
	f.run = func() {
		f.scheduled = false
		for range f.conns.Len() {
			c := f.conns.Pop()
			c.queued = false
			c.flush()
		}
	}
}

func (f *flusher) add(c *Conn) {
	if !c.queued {
		c.queued = true
		f.conns.Push(c)
	}
	if !f.scheduled {
		f.scheduled = true
		f.loop.CallSoon(f.run)
	}
}
