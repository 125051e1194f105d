package loophttp

import (
	"cmp"
	"io"
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/netview"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A serverConn is a client's connection. It has a task only while it has requests to answer.
type serverConn struct {
	input
	outflow
	server     *Server
	service    *service
	node       container.Node[*serverConn]
	peer       peer
	afterFlush func()                             // watchUnsent, bound once
	serve      func(*loop.Task) (struct{}, error) // serveRequests, bound once

	task      *loop.Future[struct{}] // nil while it has none
	reply     *response              // from the end of a request's head to the end of its reply
	timer     closeTimer             // for a connection that has neither a task nor output
	headBy    time.Time              // the deadline of the head that is awaited, once that is known
	state     connState
	answered  bool  // it has had a request
	strayEnds uint8 // how many more CRs and LFs may be skipped before the next request
	skipped   uint8 // how many have been
}

// A connState is a stage in the life of a serverConn. Any later one may follow.
type connState uint8

const (
	open    connState = iota
	closing           // takes no more requests, and closes once its output has drained
	closed            // is forgotten once its task has ended
)

// maxStrayEnds is how many CRs and LFs may follow the body of a POST, as old clients send them.
const maxStrayEnds = 4

func (sv *service) add(conn *loopnet.Conn) {
	s, peer := sv.server, newPeer(conn)
	if s.shuttingDown && !netview.Of(conn).ListenerLivesOn() || !peer.speaksHTTP1() {
		_ = conn.Close() // it fails if it was closed already
		return
	}
	c := &serverConn{server: s, service: sv, peer: peer}
	c.conn, c.owner, c.serve, c.afterFlush = conn, c, c.serveRequests, c.watchUnsent
	c.headBy = deadlineAfter(s.loop, s.headerTimeout())
	sv.conns.Push(&c.node, c)
	c.timer.set(s.loop, s.headerTimeout(), c)
	conn.OnData(c.onData)
	conn.OnEOF(c.onEOF)
	conn.OnDrain(c.onDrain)
	conn.OnClose(c.onClose)
	if s.shuttingDown {
		c.shutDown()
	}
}

func (c *serverConn) view() netview.Conn { return netview.Of(c.conn) }

func (c *serverConn) onData(p []byte) int {
	if c.state != open && c.task == nil {
		return len(p)
	}
	c.receive(p)
	c.advance()
	return len(p)
}

func (c *serverConn) onEOF() {
	c.finish(io.EOF)
	c.checkAbandoned()
	c.advance()
}

func (c *serverConn) onClose(err error) {
	if c.reply == nil || c.reply.state != hijacked {
		c.markClosed(cmp.Or(err, net.ErrClosed))
	}
}

// advance decides what a connection with no task does next.
func (c *serverConn) advance() {
	if c.task != nil {
		return
	}
	if c.hasRequest() {
		c.timer.cancel()
		c.task = loop.SpawnIn(c.service.group, c.serve)
		return
	}
	c.release()
	c.resume()
	switch {
	case c.state == closed:
		if sv := c.service; sv.conns.Remove(&c.node) && sv.conns.Len() == 0 {
			sv.emptied.WakeAll()
		}
	case c.conn.Buffered() > 0:
		c.timer.cancel()
		c.server.loop.CallSoon(c.afterFlush) // nearly always that flush takes it all, so no timer is needed
	case c.state == closing || c.end != nil:
		c.close()
	case c.answered:
		c.timer.set(c.server.loop, c.server.idleTimeout(), c)
	}
}

// hasRequest reports whether another request has begun to arrive, and is to be answered.
func (c *serverConn) hasRequest() bool {
	if c.state != open {
		return false
	}
	for _, b := range c.unparsed() {
		if c.strayEnds == 0 || b != '\r' && b != '\n' {
			return true
		}
		c.skip(1)
		c.strayEnds--
		c.skipped++
	}
	return false
}

// serveRequests is the connection's task. It answers the requests that have arrived.
func (c *serverConn) serveRequests(t *loop.Task) (none struct{}, _ error) {
	defer func() {
		if c.reply != nil { // the task is being unwound
			c.cut()
			c.reply = nil
		}
		c.task = nil
		c.advance()
	}()
	for more := true; more; more = c.hasRequest() {
		if err := c.awaitRoom(t, new(time.Time)); err != nil {
			c.cut()
			break
		}
		r, err := c.readRequest()
		if err != nil {
			c.refuse(err)
			break
		}
		if c.server.shuttingDown {
			c.closeWhenDrained()
		}
		c.reply = newResponse(c, t, r)
		c.reply.serve()
		c.reply = nil
	}
	return none, nil
}

// awaitInput implements inputOwner.
func (c *serverConn) awaitInput() error {
	s := c.server
	if c.reply != nil {
		return c.wait(s.loop.Current(), earlier(c.reply.readDeadline, deadlineAfter(s.loop, s.stallTimeout())))
	}
	if c.state != open {
		return net.ErrClosed
	}
	if c.headBy.IsZero() {
		c.headBy = deadlineAfter(s.loop, s.headerTimeout())
	}
	return c.wait(s.loop.Current(), c.headBy)
}

// checkAbandoned cancels the handler if the client has sent its EOF, and the handler's next wait is not for the client.
func (c *serverConn) checkAbandoned() {
	if c.end != io.EOF || c.reply == nil {
		return
	}
	c.server.loop.CallSoon(func() {
		if w := c.reply; w != nil && w.state == handling && !w.awaitsClient {
			w.cancelHandler()
		}
	})
}

// closeWhenDrained has the connection take no request after the present one.
func (c *serverConn) closeWhenDrained() { c.state = max(c.state, closing) }

// shutDown makes the request that is in progress, or about to be read, the connection's last.
func (c *serverConn) shutDown() {
	switch {
	case c.reply != nil || c.state != open:
		c.stopTakingRequests()
	case !c.answered && c.view().ListenerLivesOn():
		c.conn.CallLater(newClientGrace, c.stopTakingRequests)
	default:
		c.conn.CallLater(0, c.stopTakingRequests) // a timer lets the input that has reached the kernel go first
	}
}

func (c *serverConn) stopTakingRequests() {
	c.closeWhenDrained()
	switch w := c.reply; {
	case w == nil:
		c.reader.WakeAll()
	case w.body != nil && w.body.closed:
		w.body.close() // this ends a discard, which was only for the sake of a next request
	}
	c.advance()
}

// cut closes the connection so that a reply in progress cannot pass for a whole one.
func (c *serverConn) cut() {
	if c.reply != nil && c.reply.endsAtEOF {
		c.view().MarkCutShort()
	}
	c.close()
}

func (c *serverConn) close() {
	_ = c.conn.Close() // it fails if it was closed already
	c.markClosed(net.ErrClosed)
}

// markClosed ends all that waits for the connection, and cancels its handler.
func (c *serverConn) markClosed(cause error) {
	c.state = closed
	c.timer.cancel()
	c.stopOutput(cause)
	c.finish(cause)
	if c.reply != nil {
		c.reply.cancelHandler()
	}
	c.advance()
}

// detach leaves the connection to a handler, as if the server had never read more than it parsed.
func (c *serverConn) detach() {
	c.closeWhenDrained()
	c.stopOutput(net.ErrClosed)
	c.view().Unread(c.unparsed())
	c.release()
	c.conn.OnEOF(nil)
	c.conn.OnClose(nil)
	c.conn.OnDrain(nil)
	c.conn.OnData(nil)
	c.resume()
}

// report passes on a handler's panic.
func (c *serverConn) report(err error) {
	if c.service.listener == nil {
		c.service.panicked = err
	} else {
		c.view().Report("serve", err)
	}
}
