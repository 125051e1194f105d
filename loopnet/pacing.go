package loopnet

import (
	"net"
	"time"

	"github.com/tickloop/tickloop/loop"
)

const (
	// maxPacketsPerTurn keeps one busy socket from starving the others. It is more than a
	// default receive buffer holds, so a callback can take all that one turn has sent it.
	maxPacketsPerTurn = 512

	// maxLoopbackBurst is how many bytes may go to one loopback port in a turn before the
	// senders yield. Each datagram also counts for the kernel's own overhead.
	maxLoopbackBurst = 32 << 10
	datagramOverhead = 1 << 10

	// Where no event says that a receiver has room again, a write is retried after
	// a delay that doubles from the first of these to the second.
	minWriteRetry = time.Millisecond
	maxWriteRetry = 100 * time.Millisecond
)

func nextWriteRetry(last time.Duration) time.Duration {
	return min(max(minWriteRetry, 2*last), maxWriteRetry)
}

// A pacer keeps tasks from overflowing a UDP socket of their own loop. The kernel never
// makes a sender wait on loopback: it drops what the receiver has no room for. And
// a receiver on the sender's loop cannot read until the sender suspends.
type pacer struct {
	turn uint64
	sent map[int]int // bytes in that turn, by destination port
}

// pace follows a task's successful send of size bytes. It yields if the destination has had a full burst.
func (n *Network) pace(t *loop.Task, to net.Addr, size int) {
	udp, ok := to.(*net.UDPAddr)
	if !ok || len(udp.IP) > 0 && !udp.IP.IsLoopback() && !udp.IP.IsUnspecified() {
		return
	}
	p := &n.pacer
	if p.sent == nil {
		p.sent = map[int]int{}
	}
	if turn := n.inner.Turn(); turn != p.turn {
		p.turn = turn
		clear(p.sent)
	}
	p.sent[udp.Port] += size + datagramOverhead
	if p.sent[udp.Port] >= maxLoopbackBurst {
		_ = t.Yield() // the datagram is sent, so a cancellation is for the next call to report
	}
}

// paceWrite is Network.pace for a Conn.
func (c *Conn) paceWrite(t *loop.Task, size int) {
	if local, ok := c.LocalAddr().(*net.UDPAddr); ok && local.IP.IsLoopback() { // RemoteAddr allocates
		c.origin.network.pace(t, c.RemoteAddr(), size)
	}
}
