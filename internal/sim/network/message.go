package network

import (
	"hash/crc32"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// Used messages are kept for reuse, within these limits.
const (
	maxSpareMessages = 1 << 14
	maxSpareSize     = 4 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A message is a datagram, or a segment of a stream.
type message struct {
	route
	data []byte
	id   uint64
	sum  uint32
	kind trace.Message

	// Only for a datagram:
	wantsError bool // its socket is connected, so a closed port is reported to it
	delivery   agenda.Entry

	// Only for a segment:
	laterPiece bool          // it is part of a large write, and not the first
	due        time.Duration // when it arrives, unless a fault delays it
	taken      int           // bytes that have been read
}

// newMessage copies data, and records that it is sent.
func (n *Net) newMessage(r *route, kind trace.Message, data []byte) *message {
	m := n.spareMessage()
	n.lastID++
	m.route, m.kind, m.id, m.data, m.taken = *r, kind, n.lastID, append(m.data[:0], data...), 0
	if kind.Plain() {
		m.sum = crc32.Checksum(m.data, castagnoli)
	}
	n.record(trace.Send, m, trace.NoCause)
	return m
}

func (n *Net) spareMessage() *message {
	if last := len(n.spare) - 1; last >= 0 {
		m := n.spare[last]
		n.spare = n.spare[:last]
		return m
	}
	m := new(message)
	m.delivery.Fire = func() { n.deliverDatagram(m) }
	return m
}

func (n *Net) recycle(m *message) {
	if len(n.spare) < maxSpareMessages && cap(m.data) <= maxSpareSize {
		n.spare = append(n.spare, m)
	}
}

func (n *Net) drop(m *message, cause trace.Cause) {
	n.record(trace.Drop, m, cause)
	n.recycle(m)
}

func (n *Net) record(kind trace.Kind, m *message, cause trace.Cause) {
	e := trace.Event{Kind: kind, Message: m.kind, Cause: cause, ID: m.id, From: m.from.ID, To: m.to.ID}
	e.At, e.FromPort, e.ToPort = n.agenda.Now(), m.src.Port(), m.dst.Port()
	if m.kind.Plain() {
		e.Size, e.Sum = int64(len(m.data)), m.sum
	}
	n.log.Record(&e)
}
