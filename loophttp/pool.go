package loophttp

import (
	"cmp"
	"io"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loopnet"
)

// A destination is what requests must have in common to share a connection.
type destination struct {
	host, port string
	secure     bool
}

func destinationOf(u *url.URL) destination {
	if u.Scheme == "https" {
		return destination{u.Hostname(), cmp.Or(u.Port(), "443"), true}
	}
	return destination{u.Hostname(), cmp.Or(u.Port(), "80"), false}
}

// A pool holds a Transport's idle connections, oldest first.
type pool struct {
	byDestination map[destination][]*clientConn
	all           container.List[*clientConn]
	refuses       bool // CloseIdleConnections has been called since the last RoundTrip
}

// take returns the newest idle connection, so that the others can expire, or nil.
func (p *pool) take(to destination) *clientConn {
	idle := p.byDestination[to]
	if len(idle) == 0 {
		return nil
	}
	c := idle[len(idle)-1]
	p.remove(c)
	return c
}

func (p *pool) add(c *clientConn) {
	if p.byDestination == nil {
		p.byDestination = map[destination][]*clientConn{}
	}
	p.byDestination[c.to] = append(p.byDestination[c.to], c)
	p.all.Push(&c.node, c)
}

// remove takes c out, if it is there.
func (p *pool) remove(c *clientConn) {
	if !p.all.Remove(&c.node) {
		return
	}
	c.idleTimer.cancel()
	idle := p.byDestination[c.to]
	i := len(idle) - 1
	if idle[i] != c {
		i = slices.Index(idle, c)
	}
	if len(idle) == 1 {
		delete(p.byDestination, c.to)
	} else {
		p.byDestination[c.to] = slices.Delete(idle, i, i+1)
	}
}

// A clientConn is one of a Transport's connections.
type clientConn struct {
	input
	transport *Transport
	to        destination
	peer      peer
	exchange  *exchange // nil while it is idle or closed
	node      container.Node[*clientConn]
	idleTimer closeTimer
}

func (tr *Transport) newConn(conn *loopnet.Conn, to destination) *clientConn {
	c := &clientConn{transport: tr, to: to, peer: newPeer(conn)}
	c.conn = conn
	conn.OnData(c.onData)
	conn.OnEOF(func() { c.onEnd(io.EOF) })
	conn.OnClose(func(err error) { c.onEnd(cmp.Or(err, net.ErrClosed)) })
	return c
}

func (c *clientConn) onData(p []byte) int {
	if c.exchange == nil { // it could only be taken for the response to a later request
		c.close()
	} else {
		c.exchange.answered = true
		c.receive(p)
	}
	return len(p)
}

func (c *clientConn) onEnd(end error) {
	c.finish(end)
	if c.exchange == nil {
		c.close()
	}
}

// keep makes the connection idle after a whole exchange, or closes it if it cannot be used again.
func (c *clientConn) keep() {
	tr := c.transport
	full := len(tr.pool.byDestination[c.to]) >= cmp.Or(tr.MaxIdleConnsPerHost, 64)
	if full || tr.pool.refuses || c.end != nil || c.interruption != nil || len(c.unparsed()) > 0 {
		c.close()
		return
	}
	c.release()
	tr.pool.add(c)
	c.idleTimer.set(tr.Network.Loop(), cmp.Or(tr.IdleTimeout, 90*time.Second), c)
}

func (c *clientConn) close() {
	c.transport.pool.remove(c)
	_ = c.conn.Close() // it fails if it was closed already
	c.release()
}
