package inflight

import (
	"net"
	"net/netip"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

// A mailbox counts the datagrams that a ledger's sockets have sent to one UDP socket.
type mailbox struct {
	ledger  *ledger
	local   netip.AddrPort
	peer    netip.AddrPort // valid if the socket is connected
	coming  int
	wanted  bool
	waiting expectation
}

func (g *ledger) openMailbox(s sock.Socket, peer netip.AddrPort) *mailbox {
	m := &mailbox{ledger: g, local: sock.AddrPort(s.LocalAddr()), peer: peer}
	m.waiting = expectation{patience: datagramPatience, writeOff: func() { m.count(-m.coming) }}
	g.inboxes[m.local.Port()] = append(g.inboxes[m.local.Port()], m)
	return m
}

func (m *mailbox) count(n int) {
	m.coming = max(m.coming+n, 0) // datagrams from outside were never counted
	m.ledger.expect(&m.waiting, m.wanted && m.coming > 0)
}

func (m *mailbox) setWant(want poller.Interest) {
	m.wanted = want&poller.Read != 0
	m.count(0)
}

func (m *mailbox) sent(to netip.AddrPort) {
	for _, target := range m.ledger.inboxes[to.Port()] {
		listens := !target.peer.IsValid() || target.peer.Port() == m.local.Port()
		if listens && reaches(m.local.Addr(), to.Addr(), target.local.Addr()) {
			target.count(1)
			return
		}
	}
}

func (m *mailbox) close() {
	m.setWant(0)
	remove(m.ledger.inboxes, m.local.Port(), m)
}

type countedPacket struct {
	sock.Packet
	mail *mailbox
}

func (g *ledger) ListenPacket(network, address string, opts sock.Options) (sock.Packet, error) {
	s, err := g.Stack.ListenPacket(network, address, opts)
	if err != nil || network == "unixgram" {
		return s, err
	}
	mail := g.openMailbox(s, netip.AddrPort{})
	if opts.ReusePort { // a datagram may go elsewhere, so count only what it sends
		mail.close()
	}
	return &countedPacket{s, mail}, nil
}

func (s *countedPacket) Want(want poller.Interest) error {
	s.mail.setWant(want)
	return s.Packet.Want(want)
}

func (s *countedPacket) ReadFrom(p []byte) (int, net.Addr, error) {
	n, from, err := s.Packet.ReadFrom(p)
	if err == nil {
		s.mail.count(-1)
	}
	return n, from, err
}

func (s *countedPacket) WriteTo(p []byte, to net.Addr) error {
	err := s.Packet.WriteTo(p, to)
	if err == nil {
		s.mail.sent(sock.AddrPort(to))
	}
	return err
}

func (s *countedPacket) Close() error {
	s.mail.close()
	return s.Packet.Close()
}

type countedMessages struct {
	sock.Stream
	mail *mailbox
}

func (s *countedMessages) Want(want poller.Interest) error {
	s.mail.setWant(want)
	return s.Stream.Want(want)
}

func (s *countedMessages) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	if err == nil {
		s.mail.count(-1)
	}
	return n, err
}

func (s *countedMessages) Write(p []byte) (int, error) {
	n, err := s.Stream.Write(p)
	if err == nil {
		s.mail.sent(s.mail.peer)
	}
	return n, err
}

func (s *countedMessages) Close() error {
	s.mail.close()
	return s.Stream.Close()
}

func (s *countedMessages) Abort() error { return s.Close() }
