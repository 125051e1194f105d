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
	conn    *loopnet.PacketConn // only the loop touches it
	network string

	output messageOutput
	failed message // the last datagram that could not be sent, until WriteTo reports it
}

// As in package net, it is also a net.Conn.
var _ net.Conn = (*packetConn)(nil)

func newPacketConn(b *bridge, network, address string) (net.PacketConn, error) {
	c := new(packetConn)
	onError := loopnet.WithErrorHandler(func(err error) { c.receive(message{err: cause(err)}) })
	conn, err := b.network().ListenPacket(network, address, b.socketOptions, onError)
	if err != nil {
		return nil, err
	}
	c.conn, c.network = conn, network
	c.init(b, c, conn.LocalAddr(), nil)
	c.setPaused(false)
	return c, nil
}

func (c *packetConn) setPaused(paused bool) {
	if paused {
		c.conn.OnPacket(nil)
		return
	}
	c.conn.OnPacket(func(data []byte, from net.Addr) { c.receive(message{data: bytes.Clone(data), peer: from}) })
}

func (c *packetConn) receive(m message) {
	c.arrived = append(c.arrived, m)
	c.noteEvent()
}

func (c *packetConn) RemoteAddr() net.Addr { return nil }

func (c *packetConn) Read(p []byte) (int, error) {
	n, _, err := c.ReadFrom(p)
	return n, err
}

// Write fails as the kernel's does on a socket with no peer.
func (c *packetConn) Write([]byte) (int, error) {
	c.lock()
	defer c.unlock()
	noPeer := syscall.EDESTADDRREQ
	if c.network == "unixgram" {
		noPeer = syscall.ENOTCONN
	}
	return 0, c.opError("write", cmp.Or(c.check(&c.writers), error(noPeer)))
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
	return copy(p, m.data), m.peer, c.opError("read", m.err)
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

// checkFamily refuses an address that the socket cannot reach. Package net lets either family have no IP, or 0.0.0.0.
func (c *packetConn) checkFamily(to *net.UDPAddr) error {
	local := c.local.(*net.UDPAddr).IP
	switch {
	case len(to.IP) == 0 || to.IP.Equal(net.IPv4zero):
	case local.To4() != nil && to.IP.To4() == nil:
		return &net.AddrError{Err: "non-IPv4 address", Addr: to.IP.String()}
	case local.To4() == nil && to.IP.To4() != nil && (c.network == "udp6" || !local.IsUnspecified()):
		return syscall.ENETUNREACH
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
	c.wakeNext()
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
	c.setPaused(true)
	c.input = input{}
	c.markDisconnected()
	c.output.closeAfterSending(c.bridge, c.conn, func(m message) (int, error) { return c.conn.WriteTo(m.data, m.peer) })
}
