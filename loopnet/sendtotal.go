package loopnet

import "container/heap"

// A sendTotal sums the unsent bytes of a listener's connections, for WithTotalSendLimit.
// It is a heap of those that have any, with the largest amount first.
type sendTotal struct {
	sum     int
	senders []sender
}

type sender struct {
	conn   *Conn
	unsent int
}

// update records that c has the given number of bytes unsent.
func (s *sendTotal) update(c *Conn, unsent int) {
	if c.senderRank == 0 {
		s.Push(c)
	}
	i := int(c.senderRank) - 1
	s.sum += unsent - s.senders[i].unsent
	s.senders[i].unsent = unsent
	if unsent == 0 {
		heap.Remove(s, i)
	} else {
		heap.Fix(s, i)
	}
}

// enforceTotalSendLimit resets the connections that have most unsent, until the sum fits.
func (o *origin) enforceTotalSendLimit() {
	if o.listener == nil {
		return
	}
	for total := &o.listener.sendTotal; total.sum > o.TotalSendLimit; {
		largest := total.senders[0]
		c := largest.conn
		// Bytes that only wait for the end of the turn are no reason for a reset.
		c.writeBuffered()
		if c.Buffered() == largest.unsent {
			c.abort(c.limitError("write", "total send", o.TotalSendLimit, "unsent on the listener's connections"))
		}
	}
}

// The rest implements heap.Interface.

func (s *sendTotal) Len() int           { return len(s.senders) }
func (s *sendTotal) Less(i, j int) bool { return s.senders[i].unsent > s.senders[j].unsent }

func (s *sendTotal) Swap(i, j int) {
	s.senders[i], s.senders[j] = s.senders[j], s.senders[i]
	s.senders[i].conn.senderRank, s.senders[j].conn.senderRank = int32(i+1), int32(j+1)
}

func (s *sendTotal) Push(conn any) {
	c := conn.(*Conn)
	s.senders = append(s.senders, sender{conn: c})
	c.senderRank = int32(len(s.senders))
}

func (s *sendTotal) Pop() any {
	last := len(s.senders) - 1
	c := s.senders[last].conn
	s.senders[last], s.senders = sender{}, s.senders[:last]
	c.senderRank = 0
	return c
}
