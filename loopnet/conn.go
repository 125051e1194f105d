package loopnet

import (
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// A Conn is a connected socket or a pipe. It has the methods of net.Conn, but
// belongs to its loop: using it from another goroutine is a data race.
//
// Input goes either to tasks that call Read or to the function given to OnData.
// Output can come from both Write and Send. On a dialled UDP or Unix datagram
// socket each of these handles one message, and an error does not close it.
//
// Several tasks may wait to read. Input resumes the one that has waited longest, and the next if that one
// leaves it. The zone of a peer's IPv6 address is its interface's number, where package net gives the name.
type Conn struct {
	origin *origin
	stream sock.Stream
	input
	output
	onClose  func(error)
	overMark overMark

	// An idle connection in callback style has none of these.
	waits  *connWaits
	tls    *session
	idle   *idleTimer
	ending *ending
	hooks  *hooks

	index    int32 // in the registry
	phase    phase
	tlsStart tlsStart
	kind     sock.Kind
	want     poller.Interest // what the socket is watched for
}

// hooks holds the callbacks that many connections never set. Without them a Conn fits in 128 bytes.
type hooks struct {
	onEOF, onDrain func()
	dependents     *dependents
}

// orNone returns a copy of h, which is empty if h is nil.
func (h *hooks) orNone() hooks {
	if h == nil {
		return hooks{}
	}
	return *h
}

// ensureHooks returns c.hooks, and makes it at the first call.
func (c *Conn) ensureHooks() *hooks {
	if c.hooks == nil {
		c.hooks = new(hooks)
	}
	return c.hooks
}

func (c *Conn) onEOF() func()           { return c.hooks.orNone().onEOF }
func (c *Conn) onDrain() func()         { return c.hooks.orNone().onDrain }
func (c *Conn) dependents() *dependents { return c.hooks.orNone().dependents }

// forgetStreamCallbacks clears the functions of OnData, OnEOF and OnDrain.
func (c *Conn) forgetStreamCallbacks() {
	c.onData = nil
	if h := c.hooks; h != nil {
		h.onEOF, h.onDrain = nil, nil
	}
}

// connWaits is the part of a Conn that only tasks need.
type connWaits struct {
	waitQueues
	writer  writeLock
	handler *loop.Task // the one that Serve runs for this connection, if any

	postponed *buffer // plaintext that Send was given in the middle of a TLS Write, or while TLS was starting
	splicing  *copier // the Copy whose pipe holds the next of the input, if any

	readDeadline callbackDeadline

	eofAfterWrites    bool // CloseWrite was called while the start of TLS waited for earlier Writes
	sentFlight        bool // a TLS handshake has written something
	passingInputOn    bool // passInputOn has scheduled its check
	inputBeatDeadline bool // a Select has found input as the read deadline passed, so the next Read takes it
}

var (
	_ net.Conn       = (*Conn)(nil)
	_ syscall.Conn   = (*Conn)(nil)
	_ loop.Awaitable = (*Conn)(nil)
)

// These are the states of a Conn, each with those that may follow it.
// The phase and tlsStart cover the whole connection. The others describe one direction.

// A phase is a stage in the life of a Conn.
type phase uint8

const (
	// connecting is a Dial in progress. Next: open, or any later phase.
	connecting phase = iota
	// open is the only phase in which the user's calls succeed.
	// Next: flushing after an orderly close, or released after an abort.
	open
	// flushing is closed, with bytes still to write. Input is discarded.
	// Next: lingering once they are written, or released after an abort.
	flushing
	// lingering has ended as far as the user can tell. The socket stays open, so
	// that late input cannot make the kernel reset it. Next: released.
	lingering
	// released has closed its socket.
	released
)

// A tlsStart is a stage in putting TLS on a connection. In all but the first, the
// user gets no input, and Send postpones its bytes. A failure leads back to the first.
type tlsStart uint8

const (
	// notStarting is in the clear, or has TLS. Next: awaitingWrites.
	notStarting tlsStart = iota
	// awaitingWrites is in line for the write lock. Next: flushingPlaintext.
	awaitingWrites
	// flushingPlaintext holds the write lock, and writes what is unsent. Next: handshaking.
	flushingPlaintext
	// handshaking holds the write lock, and takes all input. Next: notStarting.
	handshaking
)

// A consumer is who takes a connection's input. Only Conn.consumer decides it.
type consumer uint8

const (
	// nobody leaves the bytes for later. An EOF with no bytes before it is acted on.
	nobody consumer = iota
	// tasks get the bytes, and then the EOF or the failure, from Read.
	tasks
	// callback is the function given to OnData.
	callback
)

// A claim says whether tasks have asked for the input.
type claim uint8

const (
	// unclaimed is a connection that no task has used. Next: either of the others.
	unclaimed claim = iota
	// claimed keeps the input for Read, and does not watch the socket for it.
	// Next: awaited when a task waits, or unclaimed after OnEOF.
	claimed
	// awaited is claimed with the socket watched. It lasts between reads, which saves two
	// system calls on each. Next: claimed when an event goes unused, or unclaimed after OnEOF.
	awaited
)

// A readState says whether more input can follow what is buffered.
type readState uint8

const (
	// receiving can get more. Next: inputEnded.
	receiving readState = iota
	// inputEnded has found an EOF or a failure, which comes after the buffered bytes.
	// With TLS that can be before the socket's own end. Next: eofReported.
	inputEnded
	// eofReported has called the function given to OnEOF.
	eofReported
)

// A socketInput is what is known of the socket's receive queue.
type socketInput uint8

const (
	// maybeReadable is worth a read. Next: either of the others.
	maybeReadable socketInput = iota
	// drained was empty at the last read. Next: maybeReadable at an event, or exhausted.
	drained
	// exhausted has returned an EOF or a failure.
	exhausted
)

// A delivery says what is going on between the buffered input and OnData.
type delivery uint8

const (
	// notDelivering waits for new bytes. Next: either of the others.
	notDelivering delivery = iota
	// delivering is a call of OnData, during which the buffer is set aside. Next: either of the others.
	delivering
	// deliveryDue will offer the buffered input again, even with no new bytes. Next: either of the others.
	deliveryDue
)

// A writeState is a stage of the sending direction. The user can send in those before eofPending.
type writeState uint8

const (
	// nothingSent is a connection on which the user has yet to send. Next: writable, or what may follow that.
	nothingSent writeState = iota
	// writable has no Write in progress. Next: midWrite, cutShort, eofPending or writeFailed.
	writable
	// cutShort is writable, but what was sent is incomplete: a Write was interrupted, or the
	// handler failed. Next: writable after a Send, midWrite, resetPending after a close,
	// eofPending after CloseWrite, or writeFailed.
	cutShort
	// midWrite has a Write in progress. What Send queues must wait for its end.
	// Next: writable, cutShort or writeFailed.
	midWrite
	// eofPending will send an EOF after the buffered bytes. Next: eofSent or writeFailed.
	eofPending
	// eofPostponed follows a CloseWrite while TLS is starting. Only the handshake can send.
	// Next: eofPending when that ends, or writeFailed.
	eofPostponed
	// eofSent has shut down the sending direction.
	eofSent
	// resetPending will reset the connection once the peer has the buffered bytes, so that
	// it cannot take them for a whole stream. Next: writeFailed.
	resetPending
	// writeFailed has met an error, which is in ending.writeErr, and has dropped what was unsent.
	writeFailed
)

// A socketRoom is what is known of the socket's send queue.
type socketRoom uint8

const (
	// maybeWritable is worth a write. Next: socketFull.
	maybeWritable socketRoom = iota
	// socketFull took less than it was offered, and is watched. Next: maybeWritable at an event.
	socketFull
)

// newConn takes over stream, even if it fails.
func (o *origin) newConn(stream sock.Stream) (*Conn, error) {
	stream = withBackoff(o.network.loop, stream)
	c := &Conn{origin: o, stream: stream, phase: open, kind: stream.Kind()}
	if err := stream.Notify(c.onReady); err != nil {
		_ = stream.Close()
		return nil, err
	}
	o.network.open.addConn(c)
	return c, nil
}

func (c *Conn) loop() *loop.Loop     { return c.origin.network.loop }
func (c *Conn) buffers() *bufferPool { return &c.origin.network.buffers }

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() net.Addr { return c.stream.LocalAddr() }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.stream.RemoteAddr() }

// SetDeadline sets the read and write deadlines.
func (c *Conn) SetDeadline(when time.Time) error {
	if err := c.SetReadDeadline(when); err != nil {
		return err
	}
	return c.SetWriteDeadline(when)
}

// SetReadDeadline makes Read, even one that is waiting already, fail with
// os.ErrDeadlineExceeded from when on. The zero time removes the deadline.
//
// A Read or Select that is waiting still gets the input that came before the deadline,
// however late the loop is, and so does the Read that follows such a Select. Any other Read
// that begins after the deadline fails, as in package net.
//
// With OnData there is no call to fail, so the deadline closes the connection with that
// error, unless the input has ended. Move it as input comes.
//
// The time is on the loop's clock. Libraries build theirs from time.Now, so on
// a fake clock one with a monotonic part counts as that far from now, to the
// nearest millisecond.
func (c *Conn) SetReadDeadline(when time.Time) error {
	c.origin.network.inner.MustBeOnLoop()
	w := c.ensureWaits()
	w.inputBeatDeadline, w.readDeadline.when = false, onLoopClock(c.loop(), when)
	err := c.setDeadline(&w.read, w.readDeadline.when)
	c.watchReadDeadline()
	return err
}

// SetWriteDeadline is SetReadDeadline for Write. It does not apply to Send.
func (c *Conn) SetWriteDeadline(when time.Time) error {
	c.origin.network.inner.MustBeOnLoop()
	return c.setDeadline(&c.ensureWaits().write, when)
}

func (c *Conn) setDeadline(q *waitQueue, when time.Time) error {
	if c.phase != open {
		return c.opError("set", c.closedError())
	}
	q.setDeadline(c.loop(), when)
	return nil
}

// ensureWaits returns c.waits, and makes it at the first call.
func (c *Conn) ensureWaits() *connWaits {
	if c.waits == nil {
		c.waits = new(connWaits)
	}
	return c.waits
}

// onReady handles an event. It takes input first, since a failed write may end the connection.
func (c *Conn) onReady(ready poller.Interest) {
	if ready&poller.Read != 0 {
		switch {
		case c.phase != open:
			c.discardInput()
		case c.startingTLS():
			c.expectInput()
			c.wakeWriter() // the handshake holds the write lock
		case c.paused:
			c.checkPausedInput()
		case c.consumer() == tasks:
			c.noteReadable()
		case c.kind == sock.Messages:
			c.readMessages()
		default:
			c.readStream()
			c.writeEarlyIfCrowded()
		}
	}
	if ready&poller.Write != 0 && c.phase != released {
		c.room = maybeWritable
		c.wakeWriter()
		if c.phase == connecting {
			c.ensureWaits().wakeWriters() // Dial waits there
		}
		c.flush()
	}
}

// watch asks for the events that the connection's state calls for.
func (c *Conn) watch() {
	var want poller.Interest
	if c.wantsInput() {
		want = poller.Read
	}
	if c.room == socketFull || c.phase == connecting {
		want |= poller.Write
	}
	if want != c.want && c.phase != released {
		c.want = want
		if err := c.stream.Want(want); err != nil {
			c.fail(c.opError("watch", err))
		}
		c.idle.probeIfNeeded()
	}
}

// call runs one of the user's callbacks.
func (c *Conn) call(fn func()) {
	defer c.recoverCallback()
	c.origin.network.inner.NoteUserCode(fn)
	fn()
}

// callWith is Conn.call for a callback that takes an argument.
func callWith[T any](c *Conn, fn func(T), arg T) {
	defer c.recoverCallback()
	c.origin.network.inner.NoteUserCode(fn)
	fn(arg)
}

// recoverCallback closes the connection if its callback has panicked. It must be deferred directly.
func (c *Conn) recoverCallback() {
	if value := recover(); value != nil {
		c.noteFailure()
		c.reportAndClose("callback", loop.NewPanicError(value))
	}
}

// noteFailure follows the failure of a handler or callback.
// It keeps the peer from taking what it has got for a whole stream. If that is
// nothing, a plain EOF will do, as in net/http. The end of a TLS stream would vouch for it.
func (c *Conn) noteFailure() {
	if c.writeState != nothingSent || c.tls != nil {
		c.markCutShort()
	}
}

func (c *Conn) reportAndClose(op string, err error) {
	c.origin.reportSoon(wrapError(op, c.LocalAddr(), c.RemoteAddr(), err))
	c.beginClose(err)
}

func (c *Conn) opError(op string, err error) error {
	if err == nil {
		return nil
	}
	return opError(op, c.LocalAddr(), c.RemoteAddr(), err)
}

// SyscallConn gives access to the connection's descriptor, as for a socket option.
//
// Control fails once the connection is closed. Its function must not close the connection,
// keep the descriptor or make it blocking. The raw Read and Write would bypass the connection's
// buffers and its loop, so their errors match errors.ErrUnsupported. So does the error of
// SyscallConn itself on a simulated network, which has no descriptors.
func (c *Conn) SyscallConn() (syscall.RawConn, error) {
	c.origin.network.inner.MustBeOnLoop()
	stream := c.stream
	if unixgram, ok := stream.(*unixgramStream); ok {
		stream = unixgram.Stream
	}
	native, ok := stream.(sock.Native)
	if !ok {
		return nil, c.opError("raw-control", errors.ErrUnsupported)
	}
	return rawConn{c, native}, nil
}

type rawConn struct {
	conn   *Conn
	native sock.Native
}

func (r rawConn) Control(fn func(fd uintptr)) error {
	if r.conn.phase != open {
		return r.conn.opError("raw-control", r.conn.closedError())
	}
	fn(uintptr(r.native.Descriptor()))
	return nil
}

func (r rawConn) Read(func(fd uintptr) bool) error {
	return r.conn.opError("raw-read", errors.ErrUnsupported)
}

func (r rawConn) Write(func(fd uintptr) bool) error {
	return r.conn.opError("raw-write", errors.ErrUnsupported)
}
