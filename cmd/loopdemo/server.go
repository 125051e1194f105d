package main

import (
	"container/list"
	"errors"
	"math"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	maxClients = 10_000
	// maxHeld bounds, for all clients together, their waiting requests, transactions and BLPOPs.
	maxHeld = 256 << 20
	// maxTotalUnsent bounds the replies to all clients together.
	maxTotalUnsent = 128 << 20
	// sendLimit bounds the replies to one client. Only an EXEC can go this far past maxUnsent.
	sendLimit = maxUnsent + 2*maxFrame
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
	sends    int64                 // since the start
	held     int                   // bytes, against maxHeld
	waiting  map[string]*list.List // of *client: who is blocked on each key, longest first

	turnIsUsed bool      // a large reply has been sent, so other requests wait for the next turn
	postponed  list.List // of *client: those that wait for that, longest first

	// One callback runs at a time, so all clients share these.
	executing *execution // nil outside EXEC
	args      [][]byte
	out       encoder
}

func listen(n *loopnet.Network, addr string) (*server, error) {
	ln, err := n.Listen("tcp", addr,
		loopnet.WithHighWater(math.MaxInt), // the server decides when to stop reading
		loopnet.WithSendLimit(sendLimit),
		loopnet.WithTotalSendLimit(maxTotalUnsent))
	if err != nil {
		return nil, err
	}
	s := &server{loop: n.Loop(), listener: ln, waiting: map[string]*list.List{}}
	s.store = store{loop: s.loop, heap: heapGuard{loop: s.loop}, entries: map[string]*entry{}, room: maxStore}
	ln.OnAccept(s.accept)
	return s, nil
}

func (s *server) accept(conn *loopnet.Conn) {
	c := &client{conn: conn, id: int64(s.listener.Stats().Accepted), protocol: resp2}
	if s.clients.Len() >= maxClients {
		s.refuse(c, "ERR max number of clients reached")
		return
	}
	place := s.clients.PushBack(c)
	conn.OnData(func(data []byte) int { return s.receive(c, data) })
	conn.OnDrain(func() {
		if c.backedUp {
			s.resume(c)
		}
	})
	conn.OnEOF(func() {
		c.inputEnded = true
		s.resume(c)
	})
	conn.OnClosing(func(error) { s.disconnect(c) })
	conn.OnClose(func(error) { s.clients.Remove(place) }) // its unsent replies count until then
}

// count brings c's part of s.held up to date.
func (s *server) count(c *client) {
	held := cap(c.input.buf)
	if c.transaction != nil {
		held += cap(c.transaction.requests)
	}
	if c.blocked != nil {
		held += c.blocked.cost
	}
	s.held += held - c.held
	c.held = held
}

// limitHeld disconnects the client that holds most, until the total fits.
func (s *server) limitHeld() {
	for s.held > maxHeld {
		var largest *client
		s.eachClient(func(c *client) {
			if largest == nil || c.held > largest.held {
				largest = c
			}
		})
		s.refuse(largest, "ERR max memory for all clients reached, and this one held most")
	}
}

// shutDown stops taking requests, and gives the replies on their way drainTime to leave.
func (s *server) shutDown(t *loop.Task) error {
	s.eachClient(s.disconnect)
	err := t.Timeout(drainTime, func() error { return s.listener.Drain(t) })
	if errors.Is(err, loop.ErrElapsed) {
		s.eachClient(func(c *client) { c.conn.Abort() })
		return nil
	}
	return err
}

func (s *server) eachClient(fn func(*client)) {
	for place := s.clients.Front(); place != nil; place = place.Next() {
		fn(place.Value.(*client))
	}
}
