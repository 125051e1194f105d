package loopstd

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loopnet"
)

// A packetConn wraps an unconnected datagram socket.
type packetConn struct {
	socket
	input
	conn *loopnet.PacketConn // only the loop touches it

	output messageOutput
	failed message // the last datagram that could not be sent, until WriteTo reports it
}

func newPacketConn(b *bridge, network, address string) (net.PacketConn, error) {
	conn, err := b.network().ListenPacket(network, address, wrapperOptions...)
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
		c.arrived = append(c.arrived, message{data: bytes.Clone(data), peer: from})
		c.noteEvent()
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
		c.noteCall()
	}
	return copy(p, m.data), m.peer, nil
}

func (c *packetConn) WriteTo(p []byte, to net.Addr) (int, error) {
	write := c.writeUnix
	if _, ok := c.local.(*net.UDPAddr); ok {
		write = c.writeUDP
	}
	if err := write(p, to); err != nil {
		return 0, c.peerError("write", to, err)
	}
	return len(p), nil
}

// writeUDP does not wait for the loop: a world could not take that step while
// another goroutine wanted a mutex that the caller holds. So a failure that only
// the loop can find, such as a missing route, is reported by the next write to that address.
func (c *packetConn) writeUDP(p []byte, addr net.Addr) error {
	c.lock()
	defer c.unlock()
	if err := c.await(&c.writers, c.output.hasRoom); err != nil {
		return err
	}
	to, ok := addr.(*net.UDPAddr)
	if !ok || to == nil || to.Port <= 0 || to.Port > math.MaxUint16 {
		return syscall.EINVAL
	}
	if err := cmp.Or(c.checkFamily(to), checkDatagramSize(p, to)); err != nil {
		return err
	}
	if failed := c.failed; failed.err != nil && failed.peer.String() == to.String() {
		c.failed = message{}
		return failed.err
	}
	c.output.push(p, &net.UDPAddr{IP: slices.Clone(to.IP), Port: to.Port, Zone: to.Zone})
	c.noteCall()
	return nil
}

func (c *packetConn) checkFamily(to *net.UDPAddr) error {
	if c.local.(*net.UDPAddr).IP.To4() != nil && len(to.IP) > 0 && to.IP.To4() == nil {
		return syscall.EAFNOSUPPORT
	}
	return nil
}

// writeUnix waits for the loop's answer, since the kernel tells a Unix sender whether its peer is there.
func (c *packetConn) writeUnix(p []byte, to net.Addr) error {
	r := request{kind: sendRequest, origin: c.id, address: fmt.Sprint(to)}
	for ; ; time.Sleep(sendRetry) {
		err := errLoopClosed
		c.bridge.call(r, func() {
			err = c.check(&c.writers)
			if err == nil {
				err = cause(c.conn.SendTo(p, to))
			}
		})
		if !isFull(err) {
			return err
		}
	}
}

func (c *packetConn) exchange() {
	if c.closed || c.disconnected {
		c.disconnect()
		return
	}
	c.send()
	c.output.retryLater(&c.wrapper)
	c.publish(c.setPaused)
	c.wakeAll()
}

// send goes in order of destination, so that it does not matter which goroutine wrote first.
func (c *packetConn) send() {
	slices.SortStableFunc(c.output.queued, func(a, b message) int {
		return a.peer.(*net.UDPAddr).AddrPort().Compare(b.peer.(*net.UDPAddr).AddrPort())
	})
	if failed := c.output.flush(func(m message) error { return c.conn.SendTo(m.data, m.peer) }); len(failed) > 0 {
		c.failed = failed[len(failed)-1]
	}
}

func (c *packetConn) disconnect() {
	c.send()
	c.conn.Close()
	c.input = input{}
	c.markDisconnected()
}
