package loopstd

import (
	"bytes"
	"cmp"
	"net"
	"syscall"
)

// sendAhead is how many bytes the loop's socket is given ahead of its peer. The
// rest stays in the wrapper, so that writers get room as the peer reads.
const sendAhead = 1 << 20

// A streamConn wraps a TCP or Unix stream.
type streamConn struct {
	connection

	// Only the loop touches these.
	awaitsDrain bool
	sentEOF     bool

	output      bytes.Buffer
	writing     bool // a Write is waiting for room, and others must not come between its bytes
	writeClosed bool
}

var _ net.Conn = (*streamConn)(nil)

func (c *streamConn) Read(p []byte) (int, error) {
	return c.read(p, func(p []byte) (int, error) { return c.takeBytes(p), nil })
}

func (c *streamConn) Write(p []byte) (n int, err error) {
	c.lock()
	defer c.unlock()
	if err := c.await(&c.writers, func() bool { return !c.writing }); err != nil {
		return 0, c.opError("write", err)
	}
	c.writing = true
	defer func() {
		c.writing = false
		c.writers.wakeAll()
	}()
	for {
		err := c.await(&c.writers, func() bool { return c.sendError() != nil || c.output.Len() < maxUnsent })
		err = cmp.Or(err, c.sendError())
		if err != nil || len(p) == 0 {
			return n, c.opError("write", err)
		}
		taken := min(len(p)-n, maxUnsent-c.output.Len())
		c.output.Write(p[n : n+taken])
		c.noteCall()
		n += taken
		if n == len(p) {
			return n, nil
		}
	}
}

func (c *streamConn) sendError() error {
	if c.writeClosed {
		return syscall.EPIPE
	}
	return c.writeErr
}

// CloseWrite sends an EOF after what has been written. It never waits.
func (c *streamConn) CloseWrite() error {
	c.lock()
	defer c.unlock()
	if err := c.checkOpen(); err != nil {
		return c.opError("close", err)
	}
	c.writeClosed = true
	c.writers.wakeAll()
	c.noteCall()
	return nil
}

func (c *streamConn) onDrain() {
	if c.awaitsDrain {
		c.noteEvent()
	}
}

func (c *streamConn) exchange() {
	if c.closed || c.disconnected {
		c.disconnect()
		return
	}
	c.send(sendAhead - c.conn.Buffered())
	c.awaitsDrain = c.output.Len() > 0
	if c.writeClosed && !c.awaitsDrain && !c.sentEOF {
		c.sentEOF = true
		_ = c.conn.CloseWrite() // it fails only on a connection whose failure OnClose reports
	}
	c.publish()
}

// send gives the loop's socket up to limit bytes.
func (c *streamConn) send(limit int) {
	if c.outputEnd == nil && c.output.Len() > 0 && limit > 0 {
		c.outputEnd = cause(c.conn.Send(c.output.Next(limit)))
	}
	if c.outputEnd != nil || c.output.Len() == 0 && c.output.Cap() > sendAhead {
		c.output = bytes.Buffer{}
	}
}

func (c *streamConn) disconnect() {
	c.send(maxUnsent)
	c.release()
}
