package loopstd

import (
	"bytes"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loopnet"
)

// A packetConn is the front of an unconnected datagram socket.
type packetConn struct {
	socket
	input
	conn *loopnet.PacketConn // only the loop touches it
}

func newPacketConn(b *bridge, network, address string) (net.PacketConn, error) {
	conn, err := b.network().ListenPacket(network, address, frontOptions...)
	if err != nil {
		return nil, err
	}
	c := &packetConn{conn: conn}
	c.init(b, c, conn.LocalAddr(), nil)
	c.setPaused(false)
	return c, nil
}

func (c *packetConn) setPaused(paused bool) {
	if paused {
		c.conn.OnPacket(nil)
		return
	}
	c.conn.OnPacket(func(data []byte, from net.Addr) {
		c.arrived = append(c.arrived, message{data: bytes.Clone(data), from: from})
		c.noteNews()
	})
}

func (c *packetConn) ReadFrom(p []byte) (int, net.Addr, error) {
	c.lock()
	defer c.unlock()
	if err := c.await(&c.readers, c.hasInput); err != nil {
		return 0, nil, c.opError("read", err)
	}
	m := c.takeMessage()
	if c.roomMade() {
		c.noteWork()
	}
	return copy(p, m.data), m.from, nil
}

// WriteTo waits for the loop's answer, since an error is about this one destination.
func (c *packetConn) WriteTo(p []byte, to net.Addr) (int, error) {
	r := request{kind: sendRequest, origin: c.id, address: fmt.Sprint(to)}
	for {
		err := errLoopClosed
		c.bridge.call(r, func() {
			if err = c.check(&c.writers); err == nil {
				err = cause(c.conn.SendTo(p, to))
			}
		})
		switch err {
		case nil:
			return len(p), nil
		case syscall.EAGAIN, syscall.ENOBUFS:
			time.Sleep(sendRetry)
		default:
			return 0, c.peerError("write", to, err)
		}
	}
}

func (c *packetConn) exchange() {
	if c.closed {
		c.disconnect()
		return
	}
	c.publish(c.setPaused)
	c.readers.wakeAll()
}

func (c *packetConn) disconnect() {
	c.conn.Close()
	c.input = input{}
	c.markDisconnected()
}
