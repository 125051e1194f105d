package main

import (
	"container/list"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A client that does not read its replies is held back in stages. Requests cost less to keep than
// replies, and a client may well write a whole pipeline before it reads, so:
//
//  1. Past highWater of unsent replies, the server keeps its requests without running them.
//  2. Past maxAhead of requests, it runs the oldest after all.
//  3. Past maxUnsent of replies, it stops reading.
//  4. If the client then takes nothing for stuckTime, each end is waiting for the other, and it is reset.
const (
	highWater = 256 << 10
	maxAhead  = 16 << 20 // also the most that may wait behind a BLPOP
	maxUnsent = 64 << 20
	stuckTime = 10 * time.Second
)

// maxBatch is how many bytes of replies are gathered for one Send.
const maxBatch = 64 << 10

// A client is one connection to the server.
type client struct {
	conn         *loopnet.Conn
	id           int64
	protocol     protocol
	parser       parser
	input        byteQueue     // requests that are unfinished, or cannot run yet
	transaction  *transaction  // nil unless after MULTI
	blocked      *blockedPop   // nil unless in BLPOP
	stuckTimer   *loop.Timer   // nil unless reading is paused
	held         int           // its part of server.held
	postponed    *list.Element // its place in server.postponed, if it has one
	unsent       int           // its connection's Buffered, at the last look
	lastProgress int64         // server.sends when it was last seen to take replies, or to have none unsent
	backedUp     bool          // its requests wait for its replies to drain, or for a later turn
	inputEnded   bool
	closing      bool // no more of its requests run
}

// receive answers what it can of data, and keeps the rest. Leaving that with the connection
// would not do: its memory must be counted, and must outlast the client's EOF.
func (s *server) receive(c *client, data []byte) (consumed int) {
	if c.input.len() == 0 {
		c.input.push(data[s.answer(c, data):])
		s.afterRequests(c)
	} else {
		c.input.push(data)
		s.resume(c)
	}
	return len(data)
}

// resume answers the requests that c has waiting, as far as it may.
func (s *server) resume(c *client) {
	if c.input.len() > 0 && s.send(c, new(encoder)) {
		c.input.discard(s.answer(c, c.input.bytes()))
	}
	s.afterRequests(c)
}

// answer runs the whole requests in data for as long as c may, and returns their size.
func (s *server) answer(c *client, data []byte) (consumed int) {
	for consumed < len(data) && s.mayRun(c, len(data)-consumed) {
		args, size, err := c.parser.parse(s.args[:0], data[consumed:])
		if err != nil {
			s.out.fail("ERR Protocol error: " + err.Error())
			c.closing = true
		} else if size > 0 && len(args) > 0 {
			s.execute(c, args)
		}
		clear(args) // or they would keep data's memory alive
		s.args = args
		if size == 0 {
			break
		}
		consumed += size
		s.sendFullBatch(c)
	}
	c.backedUp = c.blocked == nil && consumed < len(data) && !s.mayRun(c, len(data)-consumed)
	if c.backedUp && s.turnIsUsed {
		s.postpone(c)
	}
	s.send(c, &s.out)
	return consumed
}

// mayRun reports whether c's next request may run, when that many bytes of requests are waiting.
// More than a batch of them is not postponed, so that postponed clients hold little memory.
func (s *server) mayRun(c *client, waiting int) bool {
	if c.closing || c.blocked != nil || s.turnIsUsed && waiting <= maxBatch {
		return false
	}
	unsent := c.conn.Buffered()
	return unsent <= highWater || waiting > maxAhead && unsent <= maxUnsent
}

// afterRequests closes c, pauses it or lets it read on, and then counts its memory. A
// blocked client is not paused, so that its leaving is noticed.
func (s *server) afterRequests(c *client) {
	switch {
	case c.closing || c.inputEnded && !c.backedUp:
		s.disconnect(c)
	case c.input.len() <= maxAhead:
		c.resumeReading()
	case c.blocked != nil:
		s.refuse(c, "ERR Protocol error: too many requests behind a blocked command")
	case c.stuckTimer == nil:
		s.pauseReading(c)
	}
	s.count(c)
	s.limitHeld()
}

// pauseReading stops reading from c, and resets it if it takes none of its replies in the next stuckTime.
func (s *server) pauseReading(c *client) {
	c.conn.PauseReading()
	unsent := c.conn.Buffered()
	c.stuckTimer = c.conn.CallLater(stuckTime, func() {
		if c.conn.Buffered() == unsent {
			c.conn.Abort()
		} else {
			c.resumeReading()
			s.resume(c)
		}
	})
}

func (c *client) resumeReading() {
	if c.stuckTimer != nil {
		c.stuckTimer.Cancel()
		c.stuckTimer = nil
		c.conn.ResumeReading()
	}
}

func (s *server) sendFullBatch(c *client) {
	if len(s.out) >= maxBatch {
		s.send(c, &s.out)
	}
}

// send empties out into c's connection, and reports whether the client is still there.
func (s *server) send(c *client, out *encoder) bool {
	s.sends++
	c.noteProgress(s.sends)
	if len(*out) > highWater {
		s.beforeLargeReply(c, len(*out))
	}
	err := c.conn.Send(*out)
	*out, c.unsent = (*out)[:0], c.conn.Buffered()
	c.closing = c.closing || err != nil
	return err == nil
}

// refuse disconnects c, with an error as its last reply.
func (s *server) refuse(c *client, reason string) {
	var out encoder
	out.fail(reason)
	s.send(c, &out)
	s.disconnect(c)
}

// disconnect frees all that c holds, except for the replies that are on their way. It is idempotent.
func (s *server) disconnect(c *client) {
	c.closing = true
	s.unblock(c)
	s.removePostponed(c)
	c.resumeReading()
	c.input, c.transaction = byteQueue{}, nil
	s.count(c)
	c.conn.Close()
}
