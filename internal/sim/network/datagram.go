package network

import "github.com/tickloop/tickloop/internal/sim/trace"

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
	if n.drop(m, trace.PortClosed); answer {
		n.sendDatagram(n.newMessage(&back, trace.Unreachable, nil))
	}
}
