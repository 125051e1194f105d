package main

import (
	"cmp"
	"slices"
)

// This file decides who loses when the unsent replies reach maxTotalUnsent. The total send limit
// alone resets the client with most unsent, which after a large reply can be one that is about to
// read it. So the server first resets the clients that have taken nothing for longest. To give
// each a chance to take something, a large reply is the last one in its turn of the loop.

// beforeLargeReply prepares to send size bytes to c.
func (s *server) beforeLargeReply(c *client, size int) {
	s.makeRoomFor(c, size)
	if !s.turnIsUsed {
		s.turnIsUsed = true
		s.loop.CallLater(0, s.resumePostponed) // unlike CallSoon, it always lets I/O in first
	}
}

// postpone has c's waiting requests run in a later turn, after those of the clients that came before it.
func (s *server) postpone(c *client) {
	if c.postponed == nil {
		c.postponed = s.postponed.PushBack(c)
	}
}

func (s *server) removePostponed(c *client) {
	if c.postponed != nil {
		s.postponed.Remove(c.postponed)
		c.postponed = nil
	}
}

// resumePostponed serves the postponed clients, as far as the next large reply.
func (s *server) resumePostponed() {
	s.turnIsUsed = false
	for !s.turnIsUsed && s.postponed.Len() > 0 {
		c := s.postponed.Front().Value.(*client)
		s.removePostponed(c)
		s.resume(c)
	}
}

// makeRoomFor resets the clients that are slower than c, the slowest first, until size more bytes fit.
func (s *server) makeRoomFor(c *client, size int) {
	excess := size - maxTotalUnsent
	var slower []*client
	s.eachClient(func(other *client) {
		other.noteProgress(s.sends - 1) // it came before this send
		// Less than a batch may only be waiting for the end of the turn.
		excess += other.unsent
		if other.unsent >= maxBatch && other.lastProgress < c.lastProgress {
			slower = append(slower, other)
		}
	})
	slices.SortFunc(slower, func(a, b *client) int { return cmp.Compare(a.lastProgress, b.lastProgress) })
	for ; excess > 0 && len(slower) > 0; slower = slower[1:] {
		excess -= slower[0].unsent
		slower[0].conn.Abort()
	}
}

// noteProgress sets lastProgress to now if c has taken any replies since the last look, or has none left.
func (c *client) noteProgress(now int64) {
	before := c.unsent
	c.unsent = c.conn.Buffered()
	if c.unsent < before || c.unsent == 0 {
		c.lastProgress = max(c.lastProgress, now)
	}
}
