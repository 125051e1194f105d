package loopstd

import (
	"cmp"
	"fmt"
	"net"
	"syscall"

	"github.com/tickloop/tickloop/loopnet"
)

// A messageConn wraps a dialled UDP or Unix datagram socket, or a
// Unix packet socket. Its Write does not wait for the loop, so a failure to send
// is reported by the next call, as the kernel reports a refusal.
type messageConn struct {
	connection

	output  messageOutput
	sendErr error // for the next Write
}

// Package net's resolver tells a datagram socket from a stream by the second of these.
var (
	_ net.Conn       = (*messageConn)(nil)
	_ net.PacketConn = (*messageConn)(nil)
)

func (c *messageConn) init(b *bridge, owner exchanger, conn *loopnet.Conn) {
	c.connection.init(b, owner, conn)
	b.messageConns[conn] = c
}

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
	err := c.await(&c.writers, func() bool { return c.output.hasRoom() || c.writeError() != nil })
	err = cmp.Or(err, c.writeError(), checkDatagramSize(p, c.remote))
	if err == nil {
		err = c.takeSendError()
	}
	if err != nil {
		return 0, c.opError("write", err)
	}
	c.output.push(p, c.remote)
	c.noteCall()
	return len(p), nil
}

// takeSendError returns, once, why an earlier message failed.
func (c *messageConn) takeSendError() (err error) {
	err, c.sendErr = c.sendErr, nil
	if err == nil && c.hasInput() && c.published.At(0).err != nil {
		return c.takeMessage().err
	}
	return err
}

// onReadError passes on to Read an error that does not close conn.
func (b *bridge) onReadError(conn net.Conn, err error) {
	if c := b.messageConns[conn]; c != nil {
		c.arrived = append(c.arrived, message{err: cause(err)})
		c.noteEvent()
	}
}

func (c *messageConn) exchange() {
	if c.closed || c.disconnected {
		c.disconnect()
		return
	}
	c.send()
	c.output.retryLater(&c.wrapper)
	if len(c.output.queued) == 0 {
		c.sendEOFIfAsked()
	}
	c.publish()
}

func (c *messageConn) send() {
	for _, failed := range c.output.flush(func(m message) error { return c.conn.Send(m.data) }) {
		c.sendErr = cmp.Or(c.sendErr, failed.err)
	}
}

func (c *messageConn) disconnect() {
	if c.disconnected {
		return
	}
	c.send()
	c.detach()
	c.conn.ResumeReading()             // a peer that is flushing too needs room
	if c.sendErr == syscall.EMSGSIZE { // no Write is left to say so
		c.bridge.loop.Report(fmt.Errorf("loopstd: a message was dropped: %w", c.opError("write", c.sendErr)))
	}
	c.output.closeAfterSending(c.bridge, c.conn, func(m message) (int, error) { return c.conn.Write(m.data) })
}

// A unixMessageConn is a messageConn with the half-close of a *net.UnixConn.
type unixMessageConn struct{ messageConn }

// CloseWrite sends an EOF after what has been written. It never waits.
func (c *unixMessageConn) CloseWrite() error { return c.closeWrite() }
