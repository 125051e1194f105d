package loopstd

import (
	"bytes"
	"cmp"
	"net"

	"github.com/tickloop/tickloop/loop"
)

// sendAhead is how many bytes the loop's socket is given ahead of its peer. The
// rest stays in the wrapper, so that writers get room as the peer reads.
const sendAhead = 1 << 20

// A streamConn wraps a TCP or Unix stream.
type streamConn struct {
	connection

	// Only the loop touches these.
	awaitsDrain bool

	output bytes.Buffer
}

var _ net.Conn = (*streamConn)(nil)

func (c *streamConn) Read(p []byte) (int, error) {
	return c.read(p, func(p []byte) (int, error) { return c.takeBytes(p), nil })
}

func (c *streamConn) Write(p []byte) (n int, err error) {
	c.lock()
	defer c.unlock()
	place := c.writers.join() // kept to the end, so that no other Write comes between these bytes
	defer c.writers.leave(place)
	for {
		err := c.awaitAs(place, &c.writers, func() bool { return c.writeError() != nil || c.output.Len() < maxUnsent })
		err = cmp.Or(err, c.writeError())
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

// CloseWrite sends an EOF after what has been written. It never waits.
func (c *streamConn) CloseWrite() error { return c.closeWrite() }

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
	if !c.awaitsDrain {
		c.sendEOFIfAsked()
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

// disconnect closes the socket after what was written. With input unread it sends a reset, as the kernel does.
func (c *streamConn) disconnect() {
	if c.disconnected {
		return
	}
	c.send(maxUnsent)
	unread := c.hasInput() || len(c.arrived) > 0
	c.detach()
	if !unread {
		c.conn.Close()
		return
	}
	// The task runs after the flush of what was just sent, even in a closing loop.
	c.bridge.loop.Go(func(*loop.Task) error {
		c.reset()
		return nil
	})
}

// reset lets a Unix stream flush first. A real one has no reset, so its peer would take a part for the whole.
func (c *streamConn) reset() {
	if _, unix := c.local.(*net.UnixAddr); !unix || c.conn.Buffered() == 0 {
		c.conn.Abort()
		return
	}
	c.conn.OnDrain(c.conn.Abort)
	c.conn.SetIdleTimeout(linger)
	c.conn.ResumeReading() // a peer that is flushing too needs room
}
