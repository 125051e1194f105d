package network

import "github.com/tickloop/tickloop/internal/sim/trace"

const (
	// datagramOverhead is added to a datagram's size in the limits, so that they bound empty ones too.
	datagramOverhead = 256
	// maxInFlight bounds the datagrams that one node has on their way. Further ones are dropped.
	maxInFlight = 64 << 20
)

func (m *message) weight() int { return len(m.data) + datagramOverhead }

// launch sends a datagram on its way.
func (n *Net) launch(m *message) {
	switch {
	case n.isCut(&m.route):
		n.drop(m, trace.Partitioned)
	case m.from.inFlight+m.weight() > maxInFlight:
		n.drop(m, trace.BufferFull)
	default:
		m.from.inFlight += m.weight()
		n.agenda.Set(&m.flight, n.arrival(&m.route))
	}
}

// land ends a datagram's flight.
func (n *Net) land(m *message) {
	m.from.inFlight -= m.weight()
	if cause := n.obstacle(&m.route); cause != trace.NoCause {
		n.drop(m, cause)
		return
	}
	if b := m.to.stack.bound(udp, &m.route); b != nil && b.packet.hears(m.src) {
		b.packet.receive(m)
		return
	}
	back, answer := m.reverse(), m.kind == trace.Datagram && m.wantsError
	if n.drop(m, trace.PortClosed); answer {
		n.launch(n.newMessage(&back, trace.Unreachable, nil))
	}
}
