package network

import (
	"net"
	"net/netip"
	"syscall"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

const (
	// The largest UDP payloads.
	maxDatagram4 = 65507
	maxDatagram6 = 65527
)

// A packet is a UDP socket.
type packet struct {
	socket
	peer    netip.AddrPort // not valid unless it is connected
	input   container.Queue[*message]
	unread  int
	refused bool // the next call reports ECONNREFUSED, as a datagram met a closed port
}

func (st *Stack) newPacket(b *binding, opts sock.Options) *packet {
	s := &packet{socket: socket{stack: st, local: udp.addr(b.addr), binding: b, opaque: opts.Opaque}}
	st.opaquePackets = st.opaquePackets || opts.Opaque
	s.readiness = func() poller.Interest { return readableIf(s.input.Len() > 0 || s.refused) | poller.Write }
	b.packet = s
	return s
}

func (s *packet) accepts(src netip.AddrPort) bool { return !s.peer.IsValid() || s.peer == src }

func (s *packet) receive(m *message) {
	n := s.net()
	if s.unread+m.cost() > n.windows.datagrams {
		n.log.Advise(n.agenda.Now(), m.to.ID, m.from.name, adviceDatagramDropped)
		n.drop(m, trace.BufferFull)
		return
	}
	n.record(trace.Arrive, m, trace.NoCause)
	if m.kind == trace.Unreachable {
		s.refused = s.peer.IsValid()
		n.recycle(m)
	} else {
		s.unread += m.cost()
		s.input.Push(m)
	}
	s.changed()
}

func (s *packet) ReadFrom(p []byte) (int, net.Addr, error) {
	n, src, err := s.read(p)
	if err != nil {
		return 0, nil, err
	}
	return n, udp.addr(src), nil
}

func (s *packet) read(p []byte) (n int, src netip.AddrPort, err error) {
	if err := s.takeRefusal(); err != nil {
		return 0, src, err
	}
	if s.input.Len() == 0 || s.stack.down {
		return 0, src, syscall.EAGAIN
	}
	m := s.input.Pop()
	s.unread -= m.cost()
	n, src = copy(p, m.data), m.src
	s.net().recycle(m)
	return n, src, nil
}

func (s *packet) takeRefusal() error {
	if !s.refused {
		return nil
	}
	s.refused = false
	return syscall.ECONNREFUSED
}

func (s *packet) WriteTo(p []byte, to net.Addr) error {
	addr, ok := to.(*net.UDPAddr)
	if !ok || addr == nil || addr.Port == 0 {
		return syscall.EINVAL
	}
	dst := sock.AddrPort(addr)
	if ip := dst.Addr(); s.binding.addr.Addr().Is6() && (!ip.IsValid() || ip.IsUnspecified()) {
		dst = netip.AddrPortFrom(netip.IPv6Unspecified(), dst.Port()) // the wildcard of the socket's family
	}
	r, err := s.stack.routeTo(dst)
	if err != nil {
		return err
	}
	src := s.binding.addr.Addr()
	switch is4 := r.dst.Addr().Is4(); {
	case src.Is4() && !is4:
		return syscall.EAFNOSUPPORT
	case src.Is6() && is4 && !s.binding.dualStack:
		return syscall.ENETUNREACH
	case src.IsLoopback() && r.to != r.from:
		return syscall.EINVAL
	case src.IsUnspecified():
		src = r.src.Addr()
	}
	r.src = netip.AddrPortFrom(src, s.binding.addr.Port())
	return s.send(&r, p)
}

func (s *packet) send(r *route, p []byte) error {
	if len(p) > maxDatagram6 || len(p) > maxDatagram4 && r.dst.Addr().Is4() {
		return syscall.EMSGSIZE
	}
	if s.stack.down {
		return nil
	}
	n, copies := s.net(), 1
	if r.drawDuplicate() {
		copies = 2
	}
	for range copies {
		m := n.newMessage(r, s.messageKind(r), p)
		m.wantsError = s.peer.IsValid()
		n.sendDatagram(m)
	}
	n.noteSend(r)
	return nil
}

func (s *packet) Close() error {
	s.unbind()
	s.input = container.Queue[*message]{}
	return nil
}

// A connectedPacket is a dialled UDP socket.
type connectedPacket struct {
	*packet
	route  route
	remote net.Addr
}

func (s *packet) connect(r route) sock.Stream {
	s.peer = r.dst
	return &connectedPacket{packet: s, route: r, remote: udp.addr(r.dst)}
}

func (*connectedPacket) Kind() sock.Kind        { return sock.Messages }
func (*connectedPacket) Connected() error       { return nil }
func (*connectedPacket) Delivered() bool        { return true }
func (*connectedPacket) CloseWrite() error      { return nil }
func (s *connectedPacket) RemoteAddr() net.Addr { return s.remote }
func (s *connectedPacket) Abort() error         { return s.Close() }

func (s *connectedPacket) Read(p []byte) (int, error) {
	n, _, err := s.read(p)
	return n, err
}

func (s *connectedPacket) Write(p []byte) (int, error) {
	if err := s.takeRefusal(); err != nil {
		return 0, err
	}
	if err := s.send(&s.route, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Queued counts only the first datagram, as Linux does.
func (s *connectedPacket) Queued() (q sock.Queued) {
	if s.input.Len() > 0 {
		q.Unread = len((*s.input.At(0)).data)
	}
	return q
}

const (
	// datagramOverhead is added to a datagram's size in the limits, so that they bound empty ones too.
	datagramOverhead = 256
	// maxInFlight bounds the datagrams that one node has in flight. Further ones are dropped.
	maxInFlight = 64 << 20
)

// cost returns how much of a limit the datagram takes up.
func (m *message) cost() int { return len(m.data) + datagramOverhead }

// sendDatagram schedules the arrival of a datagram, or drops it.
func (n *Net) sendDatagram(m *message) {
	switch {
	case m.isCut():
		n.drop(m, trace.Partitioned)
	case m.from.inFlight+m.cost() > maxInFlight:
		n.drop(m, trace.BufferFull)
	default:
		m.from.inFlight += m.cost()
		n.agenda.Set(&m.delivery, m.drawArrival())
	}
}

// deliverDatagram gives a datagram that is due to its socket, or drops it.
func (n *Net) deliverDatagram(m *message) {
	m.from.inFlight -= m.cost()
	if cause := m.drawFailure(); cause != trace.NoCause {
		n.drop(m, cause)
		return
	}
	if b := m.to.stack.bound(udp, &m.route); b != nil && b.packet.accepts(m.src) {
		b.packet.receive(m)
		return
	}
	back, answer := m.reverse(), m.kind != trace.Unreachable && m.wantsError
	n.drop(m, trace.PortClosed)
	if answer {
		n.sendDatagram(n.newMessage(&back, trace.Unreachable, nil))
	}
}
