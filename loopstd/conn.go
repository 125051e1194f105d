package loopstd

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// maxUnsent is how many bytes a wrapper takes from writers before they wait. It is
// large because HTTP/2 holds a mutex across Write, and a bubble's clock cannot
// move while another goroutine wants that mutex.
const maxUnsent = 16 << 20

// A connection is what the wrappers of streams and of connected message sockets share.
type connection struct {
	socket
	input

	// Only the loop touches these.
	conn                *loopnet.Conn
	inputEnd, outputEnd error // why nothing more will arrive, or be sent
	sentEOF             bool

	readErr, writeErr error // the same, once published
	writeClosed       bool
}

// newWrapper takes over conn.
func newWrapper(b *bridge, conn *loopnet.Conn) net.Conn {
	switch conn.LocalAddr().Network() {
	case "udp":
		c := new(messageConn)
		c.init(b, c, conn)
		return c
	case "unixgram", "unixpacket":
		c := new(unixMessageConn)
		c.init(b, c, conn)
		return c
	default:
		c := new(streamConn)
		c.init(b, c, conn)
		conn.OnDrain(c.onDrain)
		return c
	}
}

func dialWrapper(t *loop.Task, b *bridge, network, address string) (net.Conn, error) {
	conn, err := b.network().Dial(t, network, address, b.socketOptions)
	if err != nil {
		return nil, err
	}
	return newWrapper(b, conn), nil
}

func (c *connection) init(b *bridge, owner exchanger, conn *loopnet.Conn) {
	c.socket.init(b, owner, conn.LocalAddr(), conn.RemoteAddr())
	c.conn = conn
	conn.OnEOF(func() {
		c.inputEnd = io.EOF
		c.noteEvent()
	})
	conn.OnData(func(data []byte) int {
		c.arrived = append(c.arrived, message{data: bytes.Clone(data)})
		c.noteEvent()
		return len(data)
	})
	conn.OnClose(c.onClose)
}

func (c *connection) onClose(err error) {
	err = cmp.Or(cause(err), error(syscall.EPIPE)) // with no error, both directions had ended
	c.outputEnd = cmp.Or(c.outputEnd, err)
	if err == syscall.EPIPE {
		err = io.EOF // the peer had closed before it reset
	}
	c.inputEnd = cmp.Or(c.inputEnd, err)
	c.noteEvent()
}

func (c *connection) RemoteAddr() net.Addr { return c.remote }

func (c *connection) publish() {
	c.input.publish(func(paused bool) {
		if paused {
			c.conn.PauseReading()
		} else {
			c.conn.ResumeReading()
		}
	})
	c.readErr, c.writeErr = c.inputEnd, c.outputEnd
	c.wakeNext()
}

func (c *connection) readable() bool { return c.hasInput() || c.readErr != nil }

// read waits for input, and has take remove some.
func (c *connection) read(p []byte, take func(p []byte) (int, error)) (int, error) {
	c.lock()
	defer c.unlock()
	if len(p) == 0 {
		return 0, c.opError("read", c.checkOpen())
	}
	if err := c.await(&c.readers, c.readable); err != nil {
		return 0, c.opError("read", err)
	}
	if !c.hasInput() {
		return 0, c.opError("read", c.readErr)
	}
	n, err := take(p)
	if c.roomMade() {
		c.noteCall()
	}
	return n, c.opError("read", err)
}

func (c *connection) closeWrite() error {
	c.lock()
	defer c.unlock()
	if err := c.checkOpen(); err != nil {
		return c.opError("close", err)
	}
	c.writeClosed = true
	c.noteCall()
	return nil
}

// writeError returns why nothing more can be written, or nil.
func (c *connection) writeError() error {
	if c.writeClosed {
		return syscall.EPIPE
	}
	return c.writeErr
}

// sendEOFIfAsked is called when the loop's socket has all that was written.
func (c *connection) sendEOFIfAsked() {
	if c.writeClosed && !c.sentEOF {
		c.sentEOF = true
		_ = c.conn.CloseWrite() // it fails only on a connection whose failure OnClose reports
	}
}

// detach ends the wrapper, and leaves the loop's socket for the caller to close.
func (c *connection) detach() {
	c.conn.OnClose(c.logUnsent)
	c.conn.OnData(func(data []byte) int { return len(data) })
	c.input = input{}
	delete(c.bridge.messageConns, c.conn)
	c.markDisconnected()
}

// logUnsent hears how a closed connection ended. As in package net, a failure after Close is nobody's
// error. But Write has taken bytes for which the kernel would have made it wait, so giving up on them is logged.
func (c *connection) logUnsent(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) && !c.bridge.process.Down() {
		slog.Error("loopstd: the peer never took all that was written before Close", "error", err)
	}
}

func (c *connection) abort() {
	c.detach()
	c.conn.Abort()
}
