package inflight

import (
	"net"
	"net/netip"
	"os"

	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

// A datagramCounter counts the datagrams that are in flight to one UDP socket from the others.
type datagramCounter struct {
	tracker  *tracker
	local    netip.AddrPort
	peer     netip.AddrPort // valid if the socket is connected
	inFlight int            // sent to the socket, and not yet read
	wanted   bool           // the socket is watched for input
	hold     clockHold
}

func (t *tracker) newDatagramCounter(s sock.Socket, peer netip.AddrPort) *datagramCounter {
	c := &datagramCounter{tracker: t, local: sock.AddrPort(s.LocalAddr()), peer: peer}
	t.grace.AddOwnSockets(1) // until a datagram shows otherwise
	c.hold = clockHold{lossTimeout: datagramLossTimeout, assumeLost: func() { c.add(-c.inFlight) }}
	t.udpSockets[c.local.Port()] = append(t.udpSockets[c.local.Port()], c)
	return c
}

func (c *datagramCounter) add(n int) {
	c.inFlight = max(c.inFlight+n, 0) // a datagram from outside the loop is read without having been counted
	c.tracker.setHold(&c.hold, c.wanted && c.inFlight > 0)
}

func (c *datagramCounter) setWant(want poller.Interest) {
	c.wanted = want&poller.Read != 0
	c.add(0)
}

// sent counts a datagram that this socket has sent, if one of the tracker's sockets will receive it.
// It waits for the arrival, or else a sender could outrun a receiver that reads in every turn.
func (c *datagramCounter) sent(to netip.AddrPort) {
	c.tracker.noteTraffic()
	for _, target := range c.tracker.udpSockets[to.Port()] {
		accepts := !target.peer.IsValid() || target.peer.Port() == c.local.Port()
		if accepts && reaches(c.local.Addr(), to.Addr(), target.local.Addr()) {
			target.add(1)
			kernel.AwaitLoopback(1)
			return
		}
	}
	c.tracker.grace.AddUnknownPeer()
}

// received counts a datagram that this socket has read.
func (c *datagramCounter) received() {
	if c.inFlight == 0 {
		c.tracker.grace.AddUnknownPeer()
	}
	c.add(-1)
}

func (c *datagramCounter) close() {
	c.setWant(0)
	remove(c.tracker.udpSockets, c.local.Port(), c)
}

// A countedPacket is an unconnected UDP socket.
type countedPacket struct {
	sock.Packet
	counter *datagramCounter
}

func (t *tracker) ListenPacket(network, address string, opts sock.Options) (sock.Packet, error) {
	s, err := t.Stack.ListenPacket(network, address, opts)
	if err != nil {
		return nil, err
	}
	return t.countPacket(s, opts.ReusePort), nil
}

func (t *tracker) AdoptPacket(f *os.File) (sock.Packet, error) {
	s, err := t.Stack.AdoptPacket(f)
	if err != nil {
		return nil, err
	}
	return t.countPacket(s, true), nil
}

func (t *tracker) countPacket(s sock.Packet, shared bool) sock.Packet {
	if s.LocalAddr().Network() == "unixgram" {
		return s
	}
	counter := t.newDatagramCounter(s, netip.AddrPort{})
	if shared { // another socket or process may receive its datagrams, so count only those that it sends
		counter.close()
	}
	return &countedPacket{s, counter}
}

func (s *countedPacket) Want(want poller.Interest) error {
	s.counter.setWant(want)
	return s.Packet.Want(want)
}

func (s *countedPacket) ReadFrom(p []byte) (int, net.Addr, error) {
	n, from, err := s.Packet.ReadFrom(p)
	if err == nil {
		s.counter.received()
	}
	return n, from, err
}

func (s *countedPacket) WriteTo(p []byte, to net.Addr) error {
	err := s.Packet.WriteTo(p, to)
	if err == nil {
		s.counter.sent(sock.AddrPort(to))
	}
	return err
}

func (s *countedPacket) Close() error {
	s.counter.close()
	return s.Packet.Close()
}

// A countedMessages is a connected UDP socket.
type countedMessages struct {
	sock.Stream
	counter *datagramCounter
}

func (s *countedMessages) Want(want poller.Interest) error {
	s.counter.setWant(want)
	return s.Stream.Want(want)
}

func (s *countedMessages) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	if err == nil {
		s.counter.received()
	}
	return n, err
}

func (s *countedMessages) Write(p []byte) (int, error) {
	n, err := s.Stream.Write(p)
	if err == nil {
		s.counter.sent(s.counter.peer)
	}
	return n, err
}

func (s *countedMessages) Close() error {
	s.counter.close()
	return s.Stream.Close()
}

func (s *countedMessages) Abort() error { return s.Close() }
