package loopnet

import (
	"io"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// input is the receiving side of a Conn.
type input struct {
	in     *buffer // received and not consumed; on a message socket, one message
	onData func(data []byte) (consumed int)

	claim       claim
	readState   readState
	socketInput socketInput
	delivery    delivery
	paused      bool // by PauseReading, which is allowed in every state
	unreadSeen  bool // a pause has found bytes in the socket, and no read has followed
	inOnData    bool // that function is running
	endReturned bool // Read has returned the end of the input
}

// consumer says who takes the input. OnData comes before any claim by tasks.
func (c *Conn) consumer() consumer {
	switch {
	case c.onData != nil:
		return callback
	case c.claim != unclaimed:
		return tasks
	default:
		return nobody
	}
}

// claimInput keeps the input, and its end, for Read.
func (c *Conn) claimInput() { c.claim = max(c.claim, claimed) }

// unclaimInput undoes claimInput, unless a task is waiting for input.
func (c *Conn) unclaimInput() {
	if c.waits == nil || c.waits.read.empty() {
		c.claim = unclaimed
	}
}

// inputStopped reports whether the user, backpressure or the start of TLS has stopped the input.
func (c *Conn) inputStopped() bool { return c.paused || c.startingTLS() || c.stoppedByHighWater() }

// Read suspends the running task until there is input. After a cancellation or
// a deadline nothing is lost, and the connection is still usable. It panics if
// the connection has an OnData function.
func (c *Conn) Read(p []byte) (int, error) {
	t, err := c.origin.network.beginWait(c)
	if err != nil {
		return 0, err
	}
	n, err := c.read(t, func() (int, error) { return c.tryRead(p) })
	c.passInputOn()
	return n, c.opError("read", err)
}

// read calls try, and waits for input whenever that returns EAGAIN.
func (c *Conn) read(t *loop.Task, try func() (int, error)) (int, error) {
	w := c.ensureWaits()
	c.claimInput()
	inTime := w.inputBeatDeadline
	w.inputBeatDeadline = false
	if c.phase == open && w.read.expired() && !inTime {
		return 0, os.ErrDeadlineExceeded
	}
	var interrupted error
	for {
		n, err := try()
		if err != syscall.EAGAIN {
			return n, err
		}
		if interrupted != nil {
			return 0, interrupted
		}
		c.awaitInput()
		if c.phase != open {
			continue
		}
		interrupted = w.read.wait(t)
		if interrupted != nil {
			c.expectInput() // input that arrived at the same time wins
		}
	}
}

// tryRead returns EAGAIN if Read has to wait.
func (c *Conn) tryRead(p []byte) (int, error) {
	if c.writeState == writeFailed {
		c.expectInput() // the connection may close before the next event could bring its EOF
	}
	switch {
	case c.phase != open:
		return 0, c.closedError()
	case c.onData != nil:
		panic("loopnet: Read on a connection that has an OnData function")
	case len(p) == 0:
		return 0, nil
	case c.inputStopped():
		return 0, syscall.EAGAIN
	case c.unsplice() || c.hasInput() || c.socketInput == drained:
	case c.tls != nil:
		c.fillForRead(len(p))
		if c.phase != open {
			return 0, c.closedError()
		}
	default:
		n, err := c.readSocket(p)
		if err == nil {
			return n, nil
		}
		c.noteReadError(err)
	}
	if c.in == nil {
		if c.readState != receiving && !c.endReturned {
			c.endReturned = true
			c.idle.noteInputTaken()
		}
		return 0, c.takeReadError()
	}
	c.idle.noteInputTaken()
	n := copy(p, c.in.bytes())
	if c.kind == sock.Messages { // the rest of the message is dropped
		c.buffers().release(&c.in)
	} else {
		c.in = c.buffers().discard(c.in, n)
	}
	return n, nil
}

// fillForRead buffers input for a Read of size bytes. After the deadline no further Read
// can succeed, so it takes all that fits, as a read straight from the socket would.
func (c *Conn) fillForRead(size int) {
	for range maxReadsBeforeTimer {
		if !c.fill() || c.socketInput != maybeReadable || c.readState != receiving || c.phase != open ||
			c.in.len() >= size || !c.waits.read.expired() {
			return
		}
	}
}

// awaitInput watches the socket for input on behalf of tasks.
func (c *Conn) awaitInput() {
	c.claim = awaited
	c.watch()
}

// noteReadable handles a read event while tasks take the input.
func (c *Conn) noteReadable() {
	q := &c.ensureWaits().read
	if c.socketInput == drained {
		c.expectInput()
		c.idle.noteInput(0)
	} else if q.empty() { // the last event has gone unused for a whole turn
		c.claim = claimed
		c.watch()
	}
	q.wakeForEvent(c.origin.network.inner)
}

// passInputOn makes sure that buffered input reaches the tasks that are waiting. It lets
// the running task go first, and wakes the next only if that one has left something.
func (c *Conn) passInputOn() {
	w := c.waits
	if w.read.empty() || w.passingInputOn || !c.hasInput() {
		return
	}
	w.passingInputOn = true
	c.loop().CallSoon(func() {
		w.passingInputOn = false
		c.wakeForInput()
	})
}

// wakeForInput wakes one reader for buffered input, or all of them for its end.
func (c *Conn) wakeForInput() {
	switch {
	case c.waits == nil || c.inputStopped() || !c.hasInput():
	case c.in == nil && c.readState != receiving:
		c.waits.read.wakeAll()
	default:
		c.waits.read.wakeOne()
	}
}

// Ready reports whether Read would return at once. It makes a Conn a source for
// Select. A nil Conn is never ready. Unlike Read, it does not keep an EOF from OnEOF or OnClose.
func (c *Conn) Ready() bool {
	if c == nil {
		return false
	}
	return c.phase != open || c.ensureWaits().read.expired() || c.readAhead() || c.phase != open
}

// Subscribe implements loop.Awaitable.
func (c *Conn) Subscribe(w loop.Waker) {
	if c != nil {
		c.ensureWaits().read.subscribe(w)
		c.awaitInput()
	}
}

// Unsubscribe implements loop.Awaitable.
func (c *Conn) Unsubscribe(w loop.Waker) {
	if c == nil {
		return
	}
	waits := c.ensureWaits()
	waits.read.unsubscribe(w)
	if c.phase == open && waits.read.expired() { // as for a Read that was waiting, input wins
		c.expectInput()
		waits.inputBeatDeadline = c.readAhead()
	}
	c.passInputOn() // the task may choose another source
}

// readAhead reports whether there is input for Read, after buffering any that has arrived.
func (c *Conn) readAhead() bool {
	if c.inputStopped() || c.consumer() == callback {
		return false
	}
	if c.hasInput() || c.socketInput == drained && c.claim == awaited {
		return c.hasInput()
	}
	// No event will announce what this takes from the socket.
	c.fill()
	c.passInputOn()
	if c.readState != receiving && c.consumer() == nobody && c.awaitsEnd() {
		c.deliverSoon()
	}
	return c.hasInput()
}

// PauseReading stops the input until ResumeReading: OnData and OnEOF are not
// called and Read waits. The peer is held back once the kernel's buffer is full.
// Meanwhile the idle timeout closes the connection only if the peer has stopped reading,
// and a reset closes it unless input is waiting.
func (c *Conn) PauseReading() {
	c.origin.network.inner.MustBeOnLoop()
	c.paused = true
	c.watch()
}

// watchesForReset reports whether a paused connection would learn of a failure that has no input before it.
func (c *Conn) watchesForReset() bool {
	hasResets := c.kind == sock.Bytes || c.kind == sock.Messages && c.LocalAddr().Network() == "unixpacket"
	return hasResets && !c.unreadSeen && c.unreadInput() == 0 && (c.consumer() != nobody || c.awaitsEnd())
}

// checkPausedInput handles a read event during a pause. It leaves plain bytes in the kernel.
// With TLS only decrypting them can tell whether they are input.
func (c *Conn) checkPausedInput() {
	if c.tls == nil && c.stream.Queued().Unread > 0 {
		c.unreadSeen = true
	} else {
		c.fill()
	}
	if c.in == nil && c.ending != nil && c.ending.readErr != nil {
		c.fail(c.opError("read", c.ending.readErr))
	}
	c.watch()
}

// ResumeReading ends a pause. Paused or not, it has any unconsumed bytes offered
// to OnData again, after the caller has returned.
func (c *Conn) ResumeReading() {
	c.origin.network.inner.MustBeOnLoop()
	wasPaused := c.paused
	c.paused = false
	if wasPaused {
		c.idle.notePauseEnded()
	}
	c.restartInput()
}

// restartInput has the consumer look at the input again, after a change in who may take it.
func (c *Conn) restartInput() {
	c.idle.resume()
	c.watchReadDeadline()
	c.wakeForInput()
	if c.writeState == writeFailed {
		c.flushSoon() // the connection may have been kept open only for its input
	}
	if c.in != nil || c.readState != receiving {
		c.deliverSoon()
	}
	c.watch()
}

// deliverSoon has the buffered input, or its end, offered after the running callback or task.
func (c *Conn) deliverSoon() {
	if c.delivery == deliveryDue || c.phase != open {
		return
	}
	c.delivery = deliveryDue
	c.loop().CallSoon(func() {
		if c.delivery == deliveryDue {
			c.deliver()
		}
	})
}

// wantsInput reports whether the socket should be watched for input.
func (c *Conn) wantsInput() bool {
	switch {
	case c.phase != open:
		return c.phase != connecting && c.discardsInput()
	case c.readState != receiving:
		return false
	case c.startingTLS():
		return c.tlsStart == handshaking
	case c.paused:
		return c.watchesForReset()
	case c.stoppedByHighWater():
		return false
	}
	switch c.consumer() {
	case callback:
		return c.readRoom() > 0
	case tasks:
		return c.claim == awaited
	default: // nobody takes bytes yet
		return c.in == nil && c.awaitsEnd()
	}
}

// awaitsEnd reports whether a callback wants to hear of the end of the input.
func (c *Conn) awaitsEnd() bool {
	return c.onEOF() != nil || c.onClose != nil || c.dependents().awaitClosing()
}

// hasInput reports whether there are bytes, an EOF or an error to hand out.
func (c *Conn) hasInput() bool {
	return c.in != nil || c.readState != receiving || c.ending != nil && c.ending.readErr != nil
}

// expectInput makes the next attempt to get input read the socket.
func (c *Conn) expectInput() {
	if c.socketInput == drained {
		c.socketInput = maybeReadable
	}
}

// readSocket makes one read. Its error is EAGAIN, io.EOF or a failure.
func (c *Conn) readSocket(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	for err == syscall.EINTR {
		n, err = c.stream.Read(p)
	}
	return n, c.noteRead(n, len(p), err)
}

// noteRead records the result of a read that had room for size bytes, and returns its error.
func (c *Conn) noteRead(n, size int, err error) error {
	if err == io.EOF && c.writeState == writeFailed && c.ending.writeErr != syscall.EPIPE && c.kind == sock.Bytes {
		err = c.ending.writeErr // the kernel reports a reset only once, and a write got it
	}
	c.unreadSeen = false
	switch {
	case err == nil:
		c.socketInput = maybeReadable
		if n < size && c.kind != sock.Messages {
			c.socketInput = drained
		}
		if c.overHighWater() {
			c.overMark.noteRead(n)
		}
		c.idle.noteInput(n)
		c.origin.tally.noteRead(n)
	case err == syscall.EAGAIN:
		c.socketInput = drained
	case c.endsInput(err):
		c.socketInput = exhausted
	}
	return err
}

// endsInput reports whether err is the last thing that a read can return.
// An error on a message socket is handed out once, and ends nothing.
func (c *Conn) endsInput(err error) bool { return err == io.EOF || c.kind != sock.Messages }

// fill moves what one read gives into c.in, and reports whether it gave any bytes.
func (c *Conn) fill() (gotBytes bool) {
	if c.kind == sock.Messages {
		return c.fillMessage()
	}
	if c.unsplice() {
		return true
	}
	if c.tls == nil && c.inLargeFrame() {
		return c.fillInPlace()
	}
	scratch := borrowScratch()
	defer scratchPool.Put(scratch)
	n, err := c.readSocket(scratch[:c.readRoom()])
	switch {
	case c.tls != nil:
		c.decrypt(scratch[:n], err)
	case err == nil:
		c.in = c.buffers().append(c.in, scratch[:n])
	default:
		c.noteReadError(err)
	}
	return err == nil
}

// noteReadError records err, to be handed out after the buffered input.
func (c *Conn) noteReadError(err error) {
	if err == syscall.EAGAIN {
		return
	}
	if c.endsInput(err) {
		c.readState = max(c.readState, inputEnded)
	}
	if err != io.EOF {
		c.ensureEnding().readErr = err
	}
}

// takeReadError returns what follows the buffered input: EAGAIN, io.EOF or a failure.
func (c *Conn) takeReadError() error {
	switch e := c.ending; {
	case e != nil && e.readErr != nil:
		err := e.readErr
		if c.readState == receiving {
			e.readErr = nil
		}
		return err
	case c.readState != receiving:
		return io.EOF
	default:
		return syscall.EAGAIN
	}
}
