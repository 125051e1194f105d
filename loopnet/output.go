package loopnet

import (
	"syscall"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// joinLimit is how many bytes may wait for the end of the turn. More are written at once.
const joinLimit = 64 << 10

// output is the sending side of a Conn.
type output struct {
	out *buffer // the unsent bytes, encrypted if there is TLS

	senderRank int32 // its place in the listener's sendTotal
	writeState writeState
	room       socketRoom
	inFlusher  bool // flushSoon has queued the connection
	owesDrain  bool // Send has accepted bytes since OnDrain was last due
}

// Buffered returns the number of bytes that the kernel has yet to take.
func (c *Conn) Buffered() int {
	c.origin.network.inner.MustBeOnLoop()
	return c.unsent()
}

// unsent is Buffered for code that is known to be on the loop.
func (c *Conn) unsent() int {
	if c.waits != nil {
		return c.out.len() + c.waits.postponed.len()
	}
	return c.out.len()
}

// OnDrain has fn called whenever all that Send accepted has been written, so that Buffered is back at zero.
func (c *Conn) OnDrain(fn func()) {
	c.origin.network.inner.MustBeOnLoop()
	c.ensureHooks().onDrain = fn
}

// CloseWrite sends an EOF after what is buffered, and leaves the connection
// reading. On a pipe it is Close. If the peer's EOF reaches an OnEOF function,
// before or after, the connection then closes itself.
//
// With no TLS the peer reads an EOF even after an interrupted Write, since a reset would end the reading too.
// Use Close or Abort to show that the stream was cut short.
func (c *Conn) CloseWrite() error {
	c.origin.network.inner.MustBeOnLoop()
	switch {
	case c.phase != open:
		return c.opError("close", c.closedError())
	case c.kind == sock.Pipe:
		return c.Close()
	case c.tlsStart == awaitingWrites: // those go on, as the start of TLS has promised
		c.ensureWaits().eofAfterWrites = true
		return nil
	}
	c.interruptWrites()
	if c.startingTLS() {
		c.postponeEOF()
		return nil
	}
	c.endOutput()
	c.flushSoon()
	return nil
}

// endOutput accepts no more from the user, and chooses what follows the buffered bytes.
func (c *Conn) endOutput() {
	if c.writeState >= eofPending {
		return
	}
	complete, next := c.writeState != cutShort, eofPending
	if !complete && c.phase != open && c.kind == sock.Bytes { // a half-closed connection must go on reading
		next = resetPending
	} else if c.phase != open && c.shared() { // the last holder's close sends the EOF
		next = eofSent
	}
	c.tls.endStream(complete)
	c.writeState = max(c.writeState, next) // unless a write has just failed
}

// sendable returns the reason why the user cannot send, or nil.
func (c *Conn) sendable() error {
	switch {
	case c.phase != open:
		return c.closedError()
	case c.writeState < eofPending:
		return nil
	case c.writeState == writeFailed:
		return c.ending.writeErr
	default:
		return syscall.EPIPE
	}
}

// takesOutput is sendable for a new call, which must not follow a CloseWrite that is waiting its turn.
func (c *Conn) takesOutput() error {
	if c.phase == open && c.waits != nil && c.waits.eofAfterWrites {
		return syscall.EPIPE
	}
	if c.writeState == writeFailed {
		c.owesDrain = false // the caller learns of the loss, so fail need not report it
	}
	return c.sendable()
}

// queue adds p to the output. It calls none of the user's code.
func (c *Conn) queue(p []byte) {
	c.flushSoon()
	if c.out.len()+len(p) >= joinLimit {
		c.writeBuffered()
		if c.out == nil {
			p = p[c.writeSome(p):]
		}
	}
	if len(p) == 0 || c.writeState == writeFailed {
		return
	}
	before := c.unsent()
	c.out = c.buffers().append(c.out, p)
	c.bufferedChanged(before)
}

// bufferedChanged must follow every change of Buffered. It keeps the listener's
// total, and stops and restarts the input at the high-water mark.
func (c *Conn) bufferedChanged(before int) {
	if c.origin.listener == nil {
		return
	}
	unsent := c.unsent()
	c.origin.listener.sendTotal.update(c, before, unsent)
	c.origin.tally.addUnsent(unsent - before)
	c.origin.listener.publishUnsent()
	switch wasOver, isOver := before > c.origin.HighWater, c.overHighWater(); {
	case isOver && !wasOver:
		c.watch()
	case wasOver && !isOver:
		c.overMark = overMark{}
		c.restartInput()
	}
}

// dropOutput forgets the unsent bytes.
func (c *Conn) dropOutput() {
	c.dropPostponed()
	before := c.unsent()
	c.buffers().release(&c.out)
	c.bufferedChanged(before)
}

// writeSocket makes one write.
func (c *Conn) writeSocket(p []byte) (int, error) {
	n, err := c.stream.Write(p)
	for err == syscall.EINTR {
		n, err = c.stream.Write(p)
	}
	c.noteWrite(n, len(p), err)
	return n, err
}

// noteWrite records the result of a write of size bytes.
func (c *Conn) noteWrite(n, size int, err error) {
	if err == nil {
		c.idle.noteWritten(n)
		c.origin.tally.noteWritten(n)
	}
	c.room = maybeWritable
	if err == syscall.EAGAIN || err == nil && n < size {
		c.room = socketFull
		c.idle.noteSocketFull()
	}
}

// writeSome writes what it can of Send's bytes, which must not land inside those of a Write.
func (c *Conn) writeSome(p []byte) int {
	if c.room == socketFull || c.writeState == midWrite && c.tls == nil || c.writeState == writeFailed {
		return 0
	}
	n, err := c.writeSocket(p)
	if err == syscall.EPIPE && c.tls != nil && len(p) <= c.tls.closeNotifySize {
		return len(p) // like a plain EOF, close_notify is no loss to a peer that has closed
	}
	if err != nil && err != syscall.EAGAIN {
		c.failOutput(err)
	}
	return n
}

// writeBuffered writes what the socket takes of c.out.
func (c *Conn) writeBuffered() {
	if c.out == nil {
		return
	}
	n := c.writeSome(c.out.bytes())
	if n == 0 {
		return
	}
	before := c.unsent()
	c.out = c.buffers().discard(c.out, n)
	if c.out == nil {
		c.wakeWriter()
	}
	c.bufferedChanged(before)
}

// flush writes what it can, and does whatever was waiting for that.
func (c *Conn) flush() {
	if c.phase != open && c.phase != flushing {
		return
	}
	if c.phase == flushing {
		c.endOutput()
	}
	c.writeBuffered()
	switch {
	case c.writeState == writeFailed:
		c.afterFailedOutput()
	case c.unsent() > 0:
	case c.phase == flushing:
		c.linger()
	case c.phase == open:
		c.afterDrain()
	}
	c.origin.enforceTotalSendLimit() // for what TLS itself has queued
	c.watch()
}

func (c *Conn) afterDrain() {
	if c.writeState == eofPending {
		c.sendEOF()
	}
	if c.owesDrain {
		c.owesDrain = false
		if c.onDrain() != nil {
			c.call(c.onDrain())
		}
	}
	c.closeIfBothEnded()
}

func (c *Conn) sendEOF() {
	c.writeState = eofSent
	_ = c.stream.CloseWrite() // it fails only on a reset, which the reading side reports
}

// maxJoiningConns is how many connections may hold their replies until the end of the turn.
const maxJoiningConns = 128

// The flusher flushes, once a turn, the connections that have new output. It is
// why the sends of one turn share one write.
type flusher struct {
	loop      *loop.Loop
	conns     container.Queue[*Conn]
	run       func()
	scheduled bool
}

func (f *flusher) init(l *loop.Loop) {
	f.loop = l
	f.run = func() {
		f.scheduled = false
		defer f.schedule() // in case a callback ends the goroutine
		for range f.conns.Len() {
			c := f.conns.Pop()
			c.sealRecord()
			c.inFlusher = false
			c.flush()
		}
	}
}

func (f *flusher) schedule() {
	if !f.scheduled && f.conns.Len() > 0 {
		f.scheduled = true
		f.loop.CallSoon(f.run)
	}
}

// flushSoon has c flushed after the running callback or task.
func (c *Conn) flushSoon() {
	if !c.inFlusher {
		f := &c.origin.network.flusher
		c.inFlusher = true
		f.conns.Push(c)
		f.schedule()
	}
}

// writeEarlyIfCrowded follows OnData. In a turn that answers very many connections it
// writes the reply at once. Otherwise each would take a buffer, and the pool would keep them all.
func (c *Conn) writeEarlyIfCrowded() {
	if c.inFlusher && c.phase == open && c.origin.network.flusher.conns.Len() > maxJoiningConns {
		c.sealRecord()
		c.writeBuffered()
	}
}

// maxFinalReads bounds the reads in one turn of a connection that can no longer write.
const maxFinalReads = 16

// failOutput records that a write has failed, and drops what is unsent. The next flush acts on it.
func (c *Conn) failOutput(err error) {
	c.writeState, c.ensureEnding().writeErr = writeFailed, err
	c.dropOutput()
	c.interruptWrites()
	c.flushSoon()
}

// afterFailedOutput ends the connection, unless somebody has yet to get the peer's last bytes.
func (c *Conn) afterFailedOutput() {
	if c.phase != open || !c.finishInput() {
		c.fail(c.opError("write", c.ending.writeErr))
	}
}

// finishInput hands out the input of a connection that can no longer write. It
// reports whether the connection must stay open for more of that.
func (c *Conn) finishInput() (stayOpen bool) {
	if c.startingTLS() {
		return true // the handshake may find an alert that says why, and closes the connection
	}
	if c.takesData() && c.delivery == deliveryDue {
		c.deliver()
	}
	c.expectInput()
	for reads := 0; c.takesData() && c.readState == receiving; reads++ {
		if reads == maxFinalReads {
			c.flushSoon()
			return true
		}
		if !c.readOnce() {
			break
		}
	}
	switch consumer := c.consumer(); {
	case c.phase != open:
		return false
	case consumer == tasks && c.onClose == nil && !c.dependents().awaitClosing():
		return true // the tasks find the error in their next Write, and close the connection
	case !c.paused && consumer != tasks && !c.mayGetReader():
		return false
	}
	for !c.hasInput() && c.phase == open && c.fill() {
	}
	c.wakeForInput()
	return c.in != nil
}

// mayGetReader reports whether c is probably in the hands of a task that has only used Send so far.
func (c *Conn) mayGetReader() bool {
	ln := c.origin.listener
	return c.consumer() == nobody && !c.awaitsEnd() && (ln == nil || ln.onAccept == nil)
}
