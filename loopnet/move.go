package loopnet

import (
	"errors"
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/netview"
	"github.com/tickloop/tickloop/internal/sock"
)

var errInUse = errors.New("a task is waiting on the connection")

// A move is a connection between two loops. It implements netview.Transfer.
type move struct {
	conn   *Conn // the new one, which has the old one's origin until it is attached
	target netview.Target
	branch *branch // nil unless the connection was accepted
	fn     func(*Conn)

	idleTimeouts [2]time.Duration // by traffic
	awaited      bool             // it counts in branch.arriving
}

func (pooling) Move(c *Conn, to netview.Target, check func() error, fn func(*Conn)) error {
	c.origin.network.inner.MustBeOnLoop()
	c.sealRecord()
	c.fitInput()
	switch {
	case c.phase != open:
		return c.opError("move", c.closedError())
	case c.inUseByTask():
		return c.opError("move", errInUse)
	}
	if err := check(); err != nil {
		return err
	}
	m := c.detach(to, fn)
	if !c.inOnData {
		m.send()
		return nil
	}
	c.ending.unsentMove = m
	c.loop().CallSoon(func() {
		if c.ending.unsentMove != nil { // OnData did not return, so nobody knows where its input goes on
			c.ending.unsentMove = nil
			m.conn.noteFailure()
			m.closeWhereItWas()
		}
	})
	return nil
}

func (c *Conn) inUseByTask() bool {
	w := c.waits
	return c.startingTLS() || w != nil && (!w.read.empty() || !w.write.empty() || w.writer.held || w.splicing != nil)
}

// detach takes all that must move out of c, and leaves it closed.
func (c *Conn) detach(to netview.Target, fn func(*Conn)) *move {
	stream := c.stream
	if unixgram, ok := stream.(*unixgramStream); ok {
		unixgram.timer.Cancel()
		stream = unixgram.Stream
	}
	moved := &Conn{origin: c.origin, stream: stream, tls: c.tls, phase: open, kind: c.kind}
	moved.in, moved.readState, moved.socketInput = c.in, min(c.readState, inputEnded), c.socketInput
	moved.expectInput()
	moved.out, moved.writeState, moved.owesDrain = c.out, c.writeState, c.owesDrain
	moved.overMark = overMark{read: c.overMark.read, sent: c.overMark.sent} // or each move would renew the allowance
	if e := c.ending; e != nil {
		moved.ending = &ending{readErr: e.readErr, writeErr: e.writeErr}
	}
	if c.tls != nil {
		c.tls.conn = moved
	}
	if d := c.dependents(); d != nil && d.redial != nil {
		moved.ensureDependents().redial = d.redial
	}
	m := &move{conn: moved, target: to, fn: fn}
	for idle := c.idle; idle != nil; idle = idle.next {
		m.idleTimeouts[idle.counts] = idle.timeout
	}

	unsent := c.unsent()
	c.in, c.out, c.tls, c.stream = nil, nil, nil, movedStream{local: c.LocalAddr(), remote: c.RemoteAddr()}
	c.forgetStreamCallbacks()
	c.onClose = nil
	c.ending = &ending{closedByUser: true, moved: true}
	c.leaveOpen(released, nil)
	c.bufferedChanged(unsent)
	c.origin.network.open.removeConn(c)
	stream.Detach()
	if ln := c.origin.listener; ln != nil {
		m.branch = ln.ensureFamily().branchOn(to)
		m.branch.addConn()
		m.branch.family.unsentMoving.Add(int64(moved.out.len()))
		ln.connEnded()
	}
	return m
}

// sendMoved follows an OnData that has closed c, perhaps by moving it. The bytes are those that it did not consume.
func (c *Conn) sendMoved(rest []byte) {
	m := c.ending.unsentMove
	if m == nil {
		return
	}
	c.ending.unsentMove = nil
	if len(rest) > 0 {
		m.conn.in = c.buffers().append(nil, rest)
	}
	m.send()
}

func (m *move) send() {
	if !m.target.Send(m) {
		m.closeWhereItWas()
	}
}

// closeWhereItWas runs on the old loop, which flushes what is unsent.
func (m *move) closeWhereItWas() {
	if b := m.branch; b != nil {
		m.conn.origin.listener.addActive()
		b.removeConn()
		if m.awaited {
			b.arriving.Add(-1)
		}
	}
	if m.conn.attach(m.conn.origin) {
		m.conn.beginClose(nil)
	}
}

func (m *move) Deliver() {
	c := m.conn
	if !m.arrive() {
		return
	}
	drained := m.branch != nil && m.branch.family.closed.Load()
	d := c.dependents()
	stopped := d != nil && d.redial != nil && !d.redial.follow(c)
	if drained || stopped {
		c.beginClose(nil)
		return
	}
	for counts, timeout := range m.idleTimeouts {
		c.setIdleTimeout(traffic(counts), timeout)
	}
	callWith(c, m.fn, c)
}

func (m *move) Discard() {
	if m.arrive() {
		m.conn.beginClose(nil)
	}
}

// arrive attaches the connection to the target, and reports whether that worked.
func (m *move) arrive() bool {
	if b := m.branch; b != nil {
		if m.awaited {
			defer b.noteArrival()
		}
		b.open()
		return m.conn.attach(b.origin)
	}
	l, _ := m.target.Loop()
	o := *m.conn.origin
	if o.home == nil {
		o.home = m.conn.origin
	}
	o.network = New(l)
	return m.conn.attach(&o)
}

// attach makes a detached connection one of o's. If that fails, it resets the connection and reports why.
func (c *Conn) attach(o *origin) (ok bool) {
	if ln := o.listener; ln != nil {
		ln.family.Load().unsentMoving.Add(-int64(c.out.len()))
	}
	o.network.stack.Attach(c.stream)
	c.origin, c.stream = o, withBackoff(o.network.loop, c.stream)
	err := c.stream.Notify(c.onReady)
	o.network.open.addConn(c)
	if err != nil {
		c.buffers().release(&c.out)
		o.reportSoon(c.opError("move", err))
		c.abort(err)
		return false
	}
	c.bufferedChanged(0)
	if c.out != nil || c.writeState >= eofPending {
		c.flushSoon()
	}
	return true
}

// A movedStream is what the old Conn keeps. That is closed, and so calls no other methods.
type movedStream struct {
	sock.Stream
	local, remote net.Addr
}

func (s movedStream) LocalAddr() net.Addr  { return s.local }
func (s movedStream) RemoteAddr() net.Addr { return s.remote }
func (movedStream) Queued() sock.Queued    { return sock.Queued{} }
func (movedStream) Descriptor() int        { return -1 }
