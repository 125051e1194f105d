package loopnet

import (
	"io"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
)

// input is the receiving side of a Conn.
type input struct {
	in     *buffer // received and not consumed; on a message socket, one message
	onData func(data []byte) (consumed int)
	onEOF  func()

	claim       claim
	readState   readState
	socketInput socketInput
	delivery    delivery
	paused      bool // by PauseReading, which is allowed in every state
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

// held reports whether the user, backpressure or the start of TLS has stopped the input.
func (c *Conn) held() bool { return c.paused || c.startingTLS() || c.overHighWater() }

// wantsInput reports whether the socket should be watched for input.
func (c *Conn) wantsInput() bool {
	switch {
	case c.phase != open:
		return c.phase != connecting && c.discardsInput()
	case c.readState != receiving:
		return false
	case c.held():
		return c.tlsStart == handshaking
	}
	switch c.consumer() {
	case callback:
		return true
	case tasks:
		return c.claim == awaited
	default: // nobody takes bytes yet
		return c.in == nil && c.awaitsEnd()
	}
}

// awaitsEnd reports whether a callback wants to hear of the end of the input.
func (c *Conn) awaitsEnd() bool { return c.onEOF != nil || c.onClose != nil }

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
	switch {
	case err == nil:
		c.socketInput = maybeReadable
		if n < size && c.kind != sock.Messages {
			c.socketInput = drained
		}
		c.idle.noteRead(n)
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
	if c.unsplice() {
		return true
	}
	scratch := borrowScratch()
	defer scratchPool.Put(scratch)
	n, err := c.readSocket(scratch[:])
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
		c.end().readErr = err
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

// PauseReading stops the input until ResumeReading: OnData and OnEOF are not
// called and Read waits. The peer is held back once the kernel's buffer is full.
// Meanwhile the idle timeout closes the connection only if the peer has stopped reading.
func (c *Conn) PauseReading() {
	c.paused = true
	c.watch()
}

// ResumeReading ends a pause. Paused or not, it has any unconsumed bytes offered
// to OnData again, after the caller has returned.
func (c *Conn) ResumeReading() {
	wasPaused := c.paused
	c.paused = false
	if wasPaused && c.room != socketFull {
		c.idle.restart()
	}
	c.restartInput()
}

// restartInput has the consumer look at the input again, after a change in who may take it.
func (c *Conn) restartInput() {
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
