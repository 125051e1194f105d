package loopnet

import (
	"bytes"
	"net"
	"slices"

	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

// packetBatches is the state of a PacketConn that reads and writes many datagrams in one
// system call. It does so from the first OnPacket on, if its socket can.
type packetBatches struct {
	batcher sock.Batcher // nil if the socket takes one datagram at a time
	current sock.Batch   // not nil while OnPacket's callback is being called

	turn    uint64
	offered int // datagrams, in that turn

	// unread has left the kernel and has not been handed out. The socket
	// is read only when it is empty, so it holds at most what one read returns.
	unread    []sock.Burst
	borrowed  bool // unread is in the buffers of a Batch
	announced bool // a call of onReady is scheduled for unread
	asked     bool // the socket has been asked for a batcher
}

func (pc *PacketConn) startBatching() {
	socket, ok := pc.socket.(sock.Batchable)
	if !ok || pc.batches.asked || pc.err != nil {
		return
	}
	pc.batches.asked = true
	pc.batches.batcher = socket.StartBatching(func(to net.Addr, err error) {
		pc.origin.reportSoon(pc.opError("write", to, err))
	})
}

// offerBatches gives OnPacket's callback its datagrams for this turn.
func (pc *PacketConn) offerBatches() {
	b := &pc.batches
	batch := b.batcher.Begin()
	b.current = batch
	defer pc.endBatch(batch) // the callback may call Goexit
	if turn := pc.origin.network.inner.Turn(); turn != b.turn {
		b.turn, b.offered = turn, 0
	}
	for more := true; b.offered < maxPacketsPerTurn && pc.onPacket != nil; {
		if len(b.unread) == 0 {
			if !more {
				return
			}
			batch.Flush()
			var err error
			more, err = b.read(batch, true)
			if err != nil {
				pc.reportReadError(err)
				return
			}
		}
		b.offered++
		pc.offer(b.next())
	}
}

// receiveFromBatch is receive for a socket whose datagrams the kernel may have joined.
func (pc *PacketConn) receiveFromBatch(p []byte) (int, net.Addr, error) {
	b := &pc.batches
	if len(b.unread) == 0 {
		batch := b.batcher.Begin()
		defer pc.endBatch(batch)
		if _, err := b.read(batch, false); err != nil {
			return 0, nil, err
		}
	}
	data, from := b.next()
	return copy(p, data), from, nil
}

// endBatch sends the replies, and copies what is still unread out of the batch's buffers.
func (pc *PacketConn) endBatch(batch sock.Batch) {
	b := &pc.batches
	switch {
	case len(b.unread) == 0:
		b.unread = nil
	case b.borrowed:
		b.unread = slices.Clone(b.unread)
		for i := range b.unread {
			b.unread[i].Data = bytes.Clone(b.unread[i].Data)
		}
	}
	b.current, b.borrowed = nil, false
	batch.End()
	pc.announceUnread()
}

// announceUnread stands in for the poller, which has no event for datagrams that have left the kernel.
func (pc *PacketConn) announceUnread() {
	b := &pc.batches
	if len(b.unread) == 0 || b.announced || pc.onPacket == nil && pc.waits.read.empty() {
		return
	}
	b.announced = true
	pc.origin.network.loop.CallSoon(func() {
		b.announced = false
		if len(b.unread) > 0 {
			pc.onReady(poller.Read)
		}
	})
}

func (b *packetBatches) read(batch sock.Batch, ahead bool) (more bool, err error) {
	b.unread, more, err = batch.Read(ahead)
	b.borrowed = true
	return more, err
}

// next takes the first datagram of unread. Each has an address of its own, which the caller may keep or change.
func (b *packetBatches) next() ([]byte, net.Addr) {
	burst := &b.unread[0]
	n := min(burst.Size, len(burst.Data))
	data := burst.Data[:n:n]
	burst.Data = burst.Data[n:]
	if len(burst.Data) == 0 {
		b.unread = b.unread[1:]
	}
	return data, kernel.UDPAddr(burst.From)
}

// close sends what is queued. What is unread is dropped, like the datagrams that the kernel still holds.
func (b *packetBatches) close() {
	if b.current != nil {
		b.current.Flush()
	}
	b.current, b.unread = nil, nil
}
