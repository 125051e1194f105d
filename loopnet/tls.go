package loopnet

import (
	"cmp"
	"crypto/tls"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// applicationDataRecord is the first byte of a TLS record that carries data.
const applicationDataRecord = 23

// A session is TLS on a Conn, and is the transport that crypto/tls sees.
//
// That package holds mutexes across its I/O, so a task that suspended inside it
// would freeze the loop when another came in. Only the handshake suspends, while
// all other use of the Conn waits. From then on writes are queued, and a read that finds
// nothing fails with a temporary error, the only kind after which crypto/tls can go on.
type session struct {
	conn       *Conn
	engine     *tls.Conn
	handshaker *loop.Task // nil after the handshake
	ciphertext []byte     // read, and not yet taken by the engine
	readErr    error      // what follows it

	closeNotifySize int // of the record that endStream has queued, if it has
}

// ConnectionState returns the state of TLS, and whether the connection has it.
func (c *Conn) ConnectionState() (tls.ConnectionState, bool) {
	c.origin.network.inner.MustBeOnLoop()
	if c.tls == nil {
		return tls.ConnectionState{}, false
	}
	return c.tls.engine.ConnectionState(), true
}

// decrypt moves the result of one read through the engine into c.in.
func (c *Conn) decrypt(ciphertext []byte, readErr error) {
	s, pool := c.tls, c.buffers()
	c.sealRecord() // an alert from the engine would end its output
	s.ciphertext, s.readErr = ciphertext, readErr
	unsent := c.unsent()
	var plain *buffer // apart from c.in, which a failure inside the engine's Read would release
	var err error
	for err == nil && c.phase == open {
		plain = pool.reserve(plain, len(s.ciphertext)+1)
		err = plain.readFrom(s.engine)
	}
	switch {
	case plain.len() == 0 || c.phase != open:
	case c.in == nil:
		c.in, plain = pool.discard(plain, 0), nil // which gives a few bytes a small buffer
	default:
		c.reserveInput(plain.len())
		c.in = pool.append(c.in, plain.bytes())
	}
	pool.release(&plain)
	if err != nil {
		c.noteReadError(err)
	}
	s.ciphertext = nil
	if c.unsent() > max(unsent, c.origin.SendLimit) { // the peer can make the engine reply
		_ = c.enforceSendLimit(0)
	}
}

// maxRecordSize is the most plaintext that one TLS record carries.
const maxRecordSize = 16 << 10

// sendOverTLS lets the small sends of a turn share a record. They wait as postponed bytes, until sealRecord.
//
// Over the high-water mark they do not, as Buffered falls for a moment when they are sealed. Nor do
// they after a failed read, when the engine may refuse them, which the caller must be told.
func (c *Conn) sendOverTLS(p []byte) error {
	if c.ensureWaits().postponed.len()+len(p) > maxRecordSize {
		c.sealRecord()
	}
	overMark := c.origin.listener != nil && c.unsent()+len(p) > c.origin.HighWater
	readFailed := c.ending != nil && c.ending.readErr != nil
	if len(p) >= maxRecordSize || overMark || readFailed || c.writeState != writable {
		c.sealRecord()
		return c.encrypt(p)
	}
	c.flushSoon()
	c.postpone(p)
	return nil
}

// sealRecord encrypts the bytes that wait for more to share their record. It must not be called from inside the engine.
func (c *Conn) sealRecord() {
	if c.writeState != midWrite {
		c.tls.sendPostponed()
	}
}

// postpone keeps what Send was given until it can be encrypted.
func (c *Conn) postpone(p []byte) {
	before, w := c.unsent(), c.ensureWaits()
	w.postponed = c.buffers().append(w.postponed, p)
	c.bufferedChanged(before)
}

// takePostponed removes and returns the postponed bytes, or nil.
func (c *Conn) takePostponed() (postponed *buffer) {
	if w := c.waits; w != nil && w.postponed != nil {
		before := c.unsent()
		postponed, w.postponed = w.postponed, nil
		c.bufferedChanged(before)
	}
	return postponed
}

// dropPostponed forgets the postponed bytes, and returns their number.
func (c *Conn) dropPostponed() int {
	postponed := c.takePostponed()
	defer c.buffers().release(&postponed)
	return postponed.len()
}

// sendPostponed encrypts the postponed bytes. It does nothing on nil.
func (s *session) sendPostponed() {
	if s == nil {
		return
	}
	if postponed := s.conn.takePostponed(); postponed != nil {
		_ = s.conn.encrypt(postponed.bytes()) // it fails only if the connection has failed
		s.conn.buffers().release(&postponed)
	}
}

func (c *Conn) encrypt(p []byte) error {
	if _, err := c.tls.engine.Write(p); err != nil {
		return cmp.Or(c.sendable(), err) // the socket's own error says more
	}
	return nil
}

// tryWriteTLS encrypts only into an empty buffer, so that a slow peer slows the Write.
func (c *Conn) tryWriteTLS(p []byte) (n int, err error) {
	c.writeBuffered()
	for c.out == nil && n < len(p) && err == nil {
		part := p[n:min(len(p), n+joinLimit)]
		err = c.encrypt(part)
		if err == nil {
			n += len(part)
		}
		c.writeBuffered()
	}
	c.origin.enforceTotalSendLimit()
	if err == nil {
		err = c.sendable()
	}
	if err == nil && n < len(p) {
		err = syscall.EAGAIN
	}
	return n, err
}

// endStream queues the last bytes of a TLS stream. It does nothing on nil.
//
// A complete stream ends with close_notify. Leaving that out is not enough to mark one
// as incomplete, since many peers, crypto/tls among them, accept an EOF between two
// records. So an incomplete stream ends with the first byte of another record.
func (s *session) endStream(complete bool) {
	if s == nil {
		return
	}
	s.sendPostponed()
	if complete {
		before := s.conn.unsent()
		_ = s.engine.CloseWrite() // it only queues
		s.closeNotifySize = s.conn.unsent() - before
	} else {
		s.conn.queue([]byte{applicationDataRecord})
	}
}

func (s *session) Read(p []byte) (int, error) {
	if s.handshaker != nil && len(s.ciphertext) == 0 {
		if err := s.awaitFlight(); err != nil {
			return 0, err
		}
	}
	switch {
	case len(s.ciphertext) > 0:
		n := copy(p, s.ciphertext)
		s.ciphertext = s.ciphertext[n:]
		return n, nil
	case s.readErr != nil:
		return 0, s.readErr
	default:
		return 0, syscall.EAGAIN // a net.Error whose Temporary is true
	}
}

func (s *session) Write(p []byte) (int, error) {
	c := s.conn
	if c.phase > flushing || c.writeState >= eofPending && c.writeState != eofPostponed {
		return 0, io.ErrClosedPipe
	}
	c.queue(p)
	if s.handshaker != nil {
		c.waits.sentFlight = true
		c.writeBuffered()
	}
	return len(p), nil
}

// The Conn does the closing and keeps the deadlines, so these do nothing.

func (s *session) LocalAddr() net.Addr            { return s.conn.LocalAddr() }
func (s *session) RemoteAddr() net.Addr           { return s.conn.RemoteAddr() }
func (*session) Close() error                     { return nil }
func (*session) SetDeadline(time.Time) error      { return nil }
func (*session) SetReadDeadline(time.Time) error  { return nil }
func (*session) SetWriteDeadline(time.Time) error { return nil }
