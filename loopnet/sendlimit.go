package loopnet

import "container/heap"

// writeBeforeJudging writes what the kernel takes now. Bytes that only wait for the
// end of the turn, or for an event that is on its way, are no reason for a reset.
func (c *Conn) writeBeforeJudging() {
	c.sealRecord()
	if c.out != nil && (c.writeState != midWrite || c.tls != nil) {
		c.room = maybeWritable
		c.writeBuffered()
		c.flushSoon()
	}
}

// enforceSendLimit resets the connection unless it has room for n more unsent bytes.
func (c *Conn) enforceSendLimit(n int) error {
	c.writeBeforeJudging()
	switch {
	case c.writeState == writeFailed:
		return c.opError("write", c.sendable())
	case n <= c.origin.SendLimit-c.unsent():
		return nil
	}
	err := c.limitError("write", "send", c.origin.SendLimit, "unsent")
	c.abort(err)
	return err
}

// enforceTotalSendLimit resets the connections that have most unsent, until the sum fits.
func (o *origin) enforceTotalSendLimit() {
	if o.listener == nil {
		return
	}
	if f := o.listener.family.Load(); f != nil {
		f.enforceSendLimit(o.listener)
	} else if o.listener.sendTotal.sum > o.TotalSendLimit {
		o.listener.sendTotal.reduceTo(o.TotalSendLimit)
	}
}

// A sendTotal sums the unsent bytes of a listener's connections, and knows those that have any.
// They are ranked only when the limit is passed, so below it each change takes constant time.
//
// A Conn's senderRank is i+1 for ranked[i], -(i+1) for unranked[i], and otherwise zero.
type sendTotal struct {
	sum       int
	published int // what its listener's family counts for sum
	unranked  []*Conn
	ranked    senderHeap
}

// update records a change in the number of bytes that c has unsent.
func (s *sendTotal) update(c *Conn, before, unsent int) {
	s.sum += unsent - before
	switch rank := int(c.senderRank); {
	case rank == 0 && unsent > 0:
		s.unranked = append(s.unranked, c)
		c.senderRank = -int32(len(s.unranked))
	case rank < 0 && unsent == 0:
		s.removeUnranked(c)
	case rank > 0 && unsent == 0:
		heap.Remove(&s.ranked, rank-1)
	case rank > 0:
		heap.Fix(&s.ranked, rank-1)
	}
}

func (s *sendTotal) removeUnranked(c *Conn) {
	last := len(s.unranked) - 1
	moved := s.unranked[last]
	s.unranked[-c.senderRank-1], moved.senderRank = moved, c.senderRank
	s.unranked[last], s.unranked = nil, s.unranked[:last]
	c.senderRank = 0
}

// rankAll gives each unranked connection its chance to write, and ranks it.
func (s *sendTotal) rankAll() {
	for len(s.unranked) > 0 {
		c := s.unranked[len(s.unranked)-1]
		c.writeBeforeJudging()
		if c.senderRank < 0 {
			s.removeUnranked(c)
			heap.Push(&s.ranked, c)
		}
	}
}

func (s *sendTotal) reduceTo(limit int) {
	for s.rankAll(); s.sum > limit; s.rankAll() { // sealing a record can cost a connection its rank
		c := s.ranked[0]
		before := c.unsent()
		c.writeBeforeJudging()
		if c.unsent() == before {
			c.abort(c.limitError("write", "total send", c.origin.TotalSendLimit, "unsent on the listener's connections"))
		}
	}
}

// A senderHeap has the connection with most unsent first. It implements heap.Interface.
type senderHeap []*Conn

func (h senderHeap) Len() int           { return len(h) }
func (h senderHeap) Less(i, j int) bool { return h[i].unsent() > h[j].unsent() }

func (h senderHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].senderRank, h[j].senderRank = int32(i+1), int32(j+1)
}

func (h *senderHeap) Push(conn any) {
	c := conn.(*Conn)
	*h = append(*h, c)
	c.senderRank = int32(len(*h))
}

func (h *senderHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	c.senderRank = 0
	return c
}
