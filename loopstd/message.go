package loopstd

import (
	"bytes"
	"cmp"
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/container"
)

const (
	// sendRetry is how long a message waits after its socket had no room for it.
	sendRetry = time.Millisecond
	// The largest UDP payloads.
	maxDatagram4 = 65507
	maxDatagram6 = 65527
)

// A messageConn is the front of a dialled UDP or Unix datagram socket, or of a
// Unix packet socket. Its Write does not wait for the loop, so a failure to send
// is reported by the next call, as the kernel reports a refusal.
type messageConn struct {
	connection

	retrying bool // only the loop touches it

	output  container.Queue[[]byte]
	unsent  int
	sendErr error // for the next Write
}

// Package net's resolver tells a datagram socket from a stream by the second of these.
var (
	_ net.Conn       = (*messageConn)(nil)
	_ net.PacketConn = (*messageConn)(nil)
)

func (c *messageConn) Read(p []byte) (int, error) {
	return c.read(p, func(p []byte) (int, error) {
		m := c.takeMessage()
		return copy(p, m.data), m.err
	})
}

func (c *messageConn) ReadFrom(p []byte) (int, net.Addr, error) {
	n, err := c.Read(p)
	if err != nil {
		return 0, nil, err
	}
	return n, c.remote, nil
}

func (c *messageConn) WriteTo(_ []byte, to net.Addr) (int, error) {
	return 0, c.peerError("write", to, net.ErrWriteToConnected)
}

func (c *messageConn) Write(p []byte) (int, error) {
	c.lock()
	defer c.unlock()
	err := c.await(&c.writers, func() bool { return c.unsent < maxUnsent || c.writeErr != nil })
	if err = cmp.Or(err, c.writeErr, c.checkSize(p)); err == nil {
		err = c.takeSendError()
	}
	if err != nil {
		return 0, c.opError("write", err)
	}
	c.output.Push(bytes.Clone(p))
	c.unsent += len(p) + messageOverhead
	c.noteWork()
	return len(p), nil
}

func (c *messageConn) checkSize(p []byte) error {
	if to, ok := c.remote.(*net.UDPAddr); ok && (len(p) > maxDatagram6 || len(p) > maxDatagram4 && to.IP.To4() != nil) {
		return syscall.EMSGSIZE
	}
	return nil
}

// takeSendError returns, once, why an earlier message failed.
func (c *messageConn) takeSendError() (err error) {
	if err, c.sendErr = c.sendErr, nil; err == nil && c.hasInput() && c.published.At(0).err != nil {
		return c.takeMessage().err
	}
	return err
}

func (c *messageConn) onError(err error) {
	c.arrived = append(c.arrived, message{err: cause(err)})
	c.noteNews()
}

func (c *messageConn) exchange() {
	if c.closed || c.disconnected {
		c.disconnect()
		return
	}
	if c.send(); c.output.Len() > 0 && !c.retrying {
		c.retrying = true
		c.bridge.loop.CallLater(sendRetry, func() {
			c.retrying = false
			c.noteNews()
		})
	}
	c.publish()
}

// send goes on until the loop's socket has no room.
func (c *messageConn) send() {
	for c.output.Len() > 0 {
		err := cause(c.conn.Send(*c.output.At(0)))
		if err == syscall.EAGAIN || err == syscall.ENOBUFS {
			return
		}
		c.unsent -= len(c.output.Pop()) + messageOverhead
		c.sendErr = cmp.Or(c.sendErr, err)
	}
}

func (c *messageConn) disconnect() {
	c.send()
	c.release()
}
