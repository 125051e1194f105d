package main

import (
	"container/list"
	"errors"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	maxClients = 10_000
	// maxBatch is how many bytes of replies are gathered for one Send.
	maxBatch = 64 << 10
	// maxAhead is how many bytes of requests may wait behind a BLPOP.
	maxAhead = 16 << 20
	// drainTime is how long a shutdown waits for clients to take their last replies.
	drainTime = time.Second
)

// A server is a lease server, in callback style. It knows only its network and
// its loop's clock, so it runs unchanged on real time, virtual time and in a simulation.
type server struct {
	loop     *loop.Loop
	listener *loopnet.Listener
	store    store
	clients  list.List             // of *client
	waiting  map[string]*list.List // of *client: who is blocked on each key, longest first

	// One callback runs at a time, so all clients share these.
	args [][]byte
	out  encoder
}

// A client is one connection to the server.
type client struct {
	conn     *loopnet.Conn
	parser   parser
	blocked  *blockedPop // nil unless in BLPOP
	quitting bool
}

func listen(n *loopnet.Network, addr string) (*server, error) {
	ln, err := n.Listen("tcp", addr, loopnet.WithReceiveLimit(maxAhead))
	if err != nil {
		return nil, err
	}
	s := &server{
		loop:     n.Loop(),
		listener: ln,
		store:    store{loop: n.Loop(), entries: map[string]*entry{}, room: maxStore},
		waiting:  map[string]*list.List{},
	}
	ln.OnAccept(s.accept)
	return s, nil
}

func (s *server) accept(conn *loopnet.Conn) {
	c := &client{conn: conn}
	if s.clients.Len() >= maxClients {
		s.out.fail("ERR max number of clients reached")
		c.send(&s.out)
		conn.Close()
		return
	}
	place := s.clients.PushBack(c)
	conn.OnData(func(data []byte) int { return s.receive(c, data) })
	conn.OnClose(func(error) {
		s.unblock(c)
		s.clients.Remove(place)
	})
}

// receive answers the whole requests in data, and returns their size. A blocked
// client's are left for later, but it is not paused, so that its leaving is noticed.
func (s *server) receive(c *client, data []byte) (consumed int) {
	s.out = s.out[:0]
	for consumed < len(data) && len(s.out) < maxBatch && c.blocked == nil && !c.quitting {
		args, size, err := c.parser.parse(s.args[:0], data[consumed:])
		if err != nil {
			s.out.fail("ERR Protocol error: " + err.Error())
			c.quitting = true
		} else if size > 0 && len(args) > 0 {
			s.execute(c, args)
		}
		clear(args) // or they would keep data's memory alive
		if s.args = args; size == 0 {
			break
		}
		consumed += size
	}
	if c.blocked != nil && len(data)-consumed > maxAhead {
		s.out.fail("ERR Protocol error: too many requests behind a blocked command")
		c.quitting = true
	}
	if c.send(&s.out); c.quitting {
		c.conn.Close()
	}
	return consumed
}

// send empties out into the connection, and reports whether the client is still there.
func (c *client) send(out *encoder) bool {
	err := c.conn.Send(*out)
	*out = (*out)[:0]
	return err == nil
}

// shutDown stops taking requests, and gives the replies on their way drainTime to leave.
func (s *server) shutDown(t *loop.Task) error {
	s.eachConn(func(conn *loopnet.Conn) { conn.Close() })
	err := t.Timeout(drainTime, func() error { return s.listener.Drain(t) })
	if errors.Is(err, loop.ErrElapsed) {
		s.eachConn((*loopnet.Conn).Abort)
		return nil
	}
	return err
}

func (s *server) eachConn(fn func(*loopnet.Conn)) {
	for place := s.clients.Front(); place != nil; place = place.Next() {
		fn(place.Value.(*client).conn)
	}
}
