package loopnet

import (
	"fmt"
	"io"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
)

// maxReadsBeforeTimer bounds the reads for one event while a timer is due. Together
// they take more than a socket's default receive buffer holds.
const maxReadsBeforeTimer = 4

// OnData has fn called with the bytes that have arrived. It returns how many it
// consumed, and is called again while it consumes some and others remain. The
// rest is offered with the next bytes, except that the rest of a datagram is
// dropped. The slice is valid only during the call: on virtual time the consumed
// bytes are then overwritten, so that a test notices a daemon that keeps them.
//
// A message comes whole. A Unix one of over 1 MiB is dropped, and reported with an error that
// matches EMSGSIZE. If a Select has found it, the next Read returns that error.
//
// A nil fn stops the calls, and leaves the unconsumed bytes for Read.
func (c *Conn) OnData(fn func(data []byte) (consumed int)) {
	c.origin.network.inner.MustBeOnLoop()
	if c.onData == nil && fn != nil && c.in != nil {
		c.idle.noteInputTaken()
	}
	c.onData = fn
	if c.delivery == delivering {
		c.deliverSoon() // what the old function leaves is new to this one
	}
	if fn != nil && c.waits != nil {
		c.waits.wakeReaders() // a Read must not go on waiting for input that it cannot get
	}
	c.restartInput()
}

// OnEOF has fn called when the peer has finished sending; the connection can
// still send. With no fn an EOF closes the connection, after flushing. An EOF
// with bytes unconsumed always does, with io.ErrUnexpectedEOF.
//
// None of this applies while tasks take the input: Read gives them the EOF.
func (c *Conn) OnEOF(fn func()) {
	c.origin.network.inner.MustBeOnLoop()
	c.ensureHooks().onEOF = fn
	if fn != nil {
		c.unclaimInput()
	}
	c.watchForEnd()
}

// watchForEnd lets a connection that has no OnData notice an EOF.
func (c *Conn) watchForEnd() {
	if c.onData == nil {
		c.restartInput()
	}
}

// readStream handles a read event in callback style. It makes one read, unless that
// leaves input which a timer that is due would overtake.
func (c *Conn) readStream() {
	for range maxReadsBeforeTimer {
		if !c.readOnce() || c.socketInput != maybeReadable || c.readState != receiving ||
			!c.takesData() || !c.origin.network.timerIsDue() {
			return
		}
	}
}

// readMessages gives OnData the messages that have arrived. Each takes a read of its own.
func (c *Conn) readMessages() {
	for range maxPacketsPerTurn {
		if !c.readOnce() || !c.takesData() || c.readState != receiving {
			return
		}
	}
}

// readOnce reads once and delivers. It reports false if the read found nothing.
// In the common case OnData sees the shared read buffer.
func (c *Conn) readOnce() (progress bool) {
	room := c.readRoom()
	if room == 0 {
		return false
	}
	if c.in != nil || c.tls != nil || c.onData == nil || c.kind == sock.Messages {
		return c.readBehindBuffer()
	}
	scratch := borrowScratch()
	n, err := c.readSocket(scratch[:room])
	if err != nil {
		c.noteReadError(err)
	} else if rest := c.offer(scratch[:n:n]); len(rest) > 0 {
		c.in = c.buffers().append(nil, rest)
		c.origin.network.lender.reclaim(rest)
	}
	scratchPool.Put(scratch)
	c.afterOffer()
	return err == nil
}

// readBehindBuffer offers what is waiting before it reads more, or else the input
// would outgrow a consumer that stops after each frame.
func (c *Conn) readBehindBuffer() (progress bool) {
	if c.in != nil && (c.delivery == deliveryDue || c.kind == sock.Messages) {
		c.deliver()
		if !c.takesData() || c.readState != receiving {
			return true
		}
	}
	had := c.in.len()
	progress = c.fill()
	if c.in.len() > had || c.delivery == deliveryDue || c.kind == sock.Messages {
		c.offerBuffered()
	}
	c.afterOffer()
	return progress
}

// deliver offers the buffered input, or its end, without reading.
func (c *Conn) deliver() {
	c.offerBuffered()
	c.afterOffer()
}

// takesData reports whether OnData may be called now.
func (c *Conn) takesData() bool { return c.onData != nil && c.phase == open && !c.inputStopped() }

func (c *Conn) offerBuffered() {
	c.delivery = notDelivering
	if c.in == nil || !c.takesData() {
		return
	}
	in, data := c.in, c.in.bytes()
	c.in = nil // so that a Close in the callback leaves it alone
	rest := c.offer(data[:len(data):len(data)])
	c.keepInput(in, len(data)-len(rest))
}

// offer calls OnData for as long as it consumes something, and returns the bytes to keep.
func (c *Conn) offer(data []byte) (rest []byte) {
	defer c.recoverCallback()
	c.delivery, c.inOnData = delivering, true
	size := len(data)
	for {
		c.origin.network.inner.NoteUserCode(c.onData)
		c.overMark.inCall = c.overHighWater()
		n := c.onData(data)
		c.overMark.inCall = false
		if n < 0 || n > len(data) {
			panic(fmt.Sprintf("loopnet: OnData consumed %d of %d bytes", n, len(data)))
		}
		c.origin.network.lender.reclaim(data[:n])
		data = data[n:]
		if n == 0 || len(data) == 0 || !c.takesData() {
			break
		}
	}
	c.inOnData = false
	if c.phase != open {
		if c.kind == sock.Messages && len(data) < size { // only a whole message moves
			c.sendMoved(nil)
		} else {
			c.sendMoved(data)
		}
	}
	if c.phase != open || c.kind == sock.Messages {
		c.origin.network.lender.reclaim(data)
		return nil
	}
	return data
}

// afterOffer applies the receive limit, and acts on the end of the input once all before it has been offered.
func (c *Conn) afterOffer() {
	if c.delivery == delivering {
		c.delivery = notDelivering
	}
	switch {
	case c.phase != open || c.inputStopped() || c.readState == eofReported || c.consumer() == tasks:
	case c.in != nil && (c.onData == nil || c.delivery == deliveryDue):
	case c.in.len() > c.origin.ReceiveLimit:
		c.stopDiscarding()
		c.beginClose(c.limitError("read", "receive", c.origin.ReceiveLimit, "unconsumed"))
	case c.readState != receiving || c.ending != nil:
		c.overMark.inCall = c.overHighWater()
		c.handleReadError(c.takeReadError())
		c.overMark.inCall = false
	}
	c.watch()
}

// handleReadError acts on what follows the input, unless tasks take that.
func (c *Conn) handleReadError(err error) {
	switch {
	case err == syscall.EAGAIN:
	case c.readState == receiving && c.origin.ReadError != nil:
		c.origin.ReadError(c, err)
	case c.readState == receiving:
		c.origin.reportSoon(c.opError("read", err))
	case err != io.EOF:
		c.fail(c.opError("read", err))
	case c.in != nil:
		c.beginClose(io.ErrUnexpectedEOF)
	case c.onEOF() == nil:
		c.closeAtEOF()
	default:
		c.readState = eofReported
		c.call(c.onEOF())
		c.closeIfBothEnded()
	}
}

// closeIfBothEnded closes a connection that has ended in both directions.
func (c *Conn) closeIfBothEnded() {
	if c.readState == eofReported && c.writeState == eofSent {
		c.closeAtEOF()
	}
}

func (c *Conn) closeAtEOF() {
	c.ensureEnding().closedByEOF = true
	c.beginClose(nil)
}

// limitError returns the error for a broken limit, and reports it if there is no OnClose to receive it.
func (c *Conn) limitError(op, name string, limit int, what string) error {
	err := c.opError(op, fmt.Errorf("%s %w: more than %d bytes %s", name, ErrLimit, limit, what))
	if c.onClose == nil {
		c.origin.reportSoon(err)
	}
	return err
}
