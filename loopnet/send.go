package loopnet

import "github.com/tickloop/tickloop/internal/sock"

// Send queues a copy of p and never waits. The sends of one turn usually share
// one write, and one TLS record. Watch Buffered and OnDrain to avoid the send limit, past
// which Send resets the connection and returns an error that matches ErrLimit.
//
// A message socket has no queue: Send writes one message or fails, with EAGAIN if there is no room.
func (c *Conn) Send(p []byte) error {
	o := c.origin
	if o.network.callerInDoubt.Load() {
		o.network.inner.MustBeOnLoop()
	}

	// A Send that follows another in its turn often changes nothing but the counts: no
	// write is due, and no limit or mark is passed. Then it only appends, which is all here.
	b := c.joinedOutput()
	if b == nil {
		return c.send(p)
	}
	start, end := len(b.data), len(b.data)+len(p)
	if end > cap(b.data) || end >= joinLimit || end > o.SendLimit || end > o.HighWater {
		return c.send(p)
	}
	if ln := o.listener; ln != nil {
		if c.senderRank > 0 || ln.nearsSendLimit(len(p)) {
			return c.send(p)
		}
		ln.sendTotal.sum += len(p)
		ln.tally.addUnsent(len(p))
	}
	c.owesDrain, b.data = true, b.data[:end]
	copy(b.data[start:end], p)
	return nil
}

// joinedOutput returns the buffer that holds all of the unsent bytes, if it
// is due to be flushed and Send may add to it. Otherwise it returns nil.
func (c *Conn) joinedOutput() *buffer {
	switch {
	case !c.inFlusher || c.writeState != writable || c.phase != open || c.startingTLS():
		return nil
	case c.tls == nil:
		return c.out
	case c.out == nil && c.waits != nil:
		return c.waits.postponed
	}
	return nil
}

// nearsSendLimit reports whether n more unsent bytes would give publishUnsent or enforceTotalSendLimit anything to do.
func (ln *Listener) nearsSendLimit(n int) bool {
	sum, limit := ln.sendTotal.sum+n, ln.origin.TotalSendLimit
	if f := ln.family.Load(); f != nil {
		return sum > ln.sendTotal.published || f.unsentBound.Load() > int64(limit)
	}
	return sum > limit
}

// send is Send in any state.
func (c *Conn) send(p []byte) error {
	switch err := c.takesOutput(); {
	case err != nil:
		return c.opError("write", err)
	case c.kind == sock.Messages:
		_, err := c.writeSocket(p)
		c.room = maybeWritable
		if c.writeState == midWrite { // only a Write waits for room
			c.room = socketFull
		}
		return c.opError("write", err)
	case len(p) == 0:
		return nil
	case len(p) > c.origin.SendLimit-c.unsent():
		if err := c.enforceSendLimit(len(p)); err != nil {
			return err
		}
	}
	c.overMark.noteSent(len(p))
	c.owesDrain = true
	if c.writeState != midWrite {
		c.writeState = writable
	}
	var err error
	switch {
	case c.startingTLS(), c.tls != nil && c.writeState == midWrite:
		c.postpone(p)
	case c.tls != nil:
		err = c.sendOverTLS(p)
	default:
		c.queue(p)
	}
	c.origin.enforceTotalSendLimit()
	if c.phase != open {
		err = c.closedError()
	}
	return c.opError("write", err)
}
