package loopnet

import (
	"net"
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
type Conn struct {
	origin *origin
	stream sock.Stream
	input
	output
	onClose func(error)

	// An idle connection in callback style has none of these.
	waits  *connWaits
	tls    *session
	idle   *idleTimer
	ending *ending

	index    int32 // in the registry
	phase    phase
	tlsStart tlsStart
	kind     sock.Kind
	want     poller.Interest // what the socket is watched for
}

// connWaits is the part of a Conn that only tasks need.
type connWaits struct {
	waitQueues
	writer  writeLock
	handler *loop.Task // the one that Serve runs for this connection, if any

	postponed *buffer // plaintext that Send was given in the middle of a TLS Write, or while TLS was starting
	splicing  *copier // the Copy whose pipe holds the next of the input, if any

	passingInputOn    bool // passInputOn has scheduled its check
	inputBeatDeadline bool // a Select has found input as the read deadline passed, so the next Read takes it
}

var (
	_ net.Conn       = (*Conn)(nil)
	_ loop.Awaitable = (*Conn)(nil)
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
	if o.listener != nil {
		o.listener.active++
	}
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
// however late the loop is. A Read that begins after the deadline fails, as in package net.
//
// The time is on the loop's clock. Libraries build theirs from time.Now, so on
// a fake clock one with a monotonic part counts as that far from now, to the
// nearest millisecond.
func (c *Conn) SetReadDeadline(when time.Time) error {
	c.queues().inputBeatDeadline = false
	return c.setDeadline(&c.waits.read, when)
}

// SetWriteDeadline is SetReadDeadline for Write. It does not apply to Send.
func (c *Conn) SetWriteDeadline(when time.Time) error { return c.setDeadline(&c.queues().write, when) }

func (c *Conn) setDeadline(q *waitQueue, when time.Time) error {
	if c.phase != open {
		return c.opError("set", c.closedError())
	}
	q.setDeadline(c.loop(), when)
	return nil
}

// queues returns c.waits, and makes it at the first call.
func (c *Conn) queues() *connWaits {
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
			c.queues().wakeWriters() // Dial waits there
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
			c.abort(c.opError("watch", err))
		}
		c.idle.probeIfNeeded()
	}
}

// call runs one of the user's callbacks.
func (c *Conn) call(fn func()) {
	defer c.recoverCallback()
	c.origin.network.host.NoteUserCode(fn)
	fn()
}

// callWith is Conn.call for a callback that takes an argument.
func callWith[T any](c *Conn, fn func(T), arg T) {
	defer c.recoverCallback()
	c.origin.network.host.NoteUserCode(fn)
	fn(arg)
}

// recoverCallback closes the connection if its callback has panicked. It must be deferred directly.
func (c *Conn) recoverCallback() {
	if value := recover(); value != nil {
		c.notePanic()
		c.reportAndClose("callback", caught(value))
	}
}

// notePanic keeps the peer from taking what it has got for a whole stream. If that is
// nothing, a plain EOF will do, as in net/http. The end of a TLS stream would vouch for it.
func (c *Conn) notePanic() {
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
