package main

import (
	"container/list"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// waitCost is the memory that waiting on one key takes, beside its name.
const waitCost = 256

// A blockedPop is a client's wait in BLPOP.
type blockedPop struct {
	places map[string]*list.Element // the client's place in each key's queue
	timer  *loop.Timer              // nil for no timeout
	cost   int                      // bytes
}

// block adds c to the queue of each of keys. A timeout of zero means never.
func (s *server) block(c *client, keys [][]byte, timeout time.Duration) {
	c.blocked = &blockedPop{places: map[string]*list.Element{}}
	for _, name := range keys {
		key := string(name)
		if s.waiting[key] == nil {
			s.waiting[key] = list.New()
		}
		if c.blocked.places[key] == nil {
			c.blocked.places[key] = s.waiting[key].PushBack(c)
			c.blocked.cost += waitCost + len(key)
		}
	}
	if timeout > 0 {
		c.blocked.timer = c.conn.CallLater(timeout, func() {
			var out encoder
			out.nullArray(c.protocol)
			s.send(c, &out)
			s.unblock(c)
		})
	}
}

// unblock removes c from every queue, and resumes the requests that it sent while blocked.
func (s *server) unblock(c *client) {
	if c.blocked == nil {
		return
	}
	for key, place := range c.blocked.places {
		s.waiting[key].Remove(place)
		if s.waiting[key].Len() == 0 {
			delete(s.waiting, key)
		}
	}
	c.blocked.timer.Cancel()
	c.blocked = nil
	s.loop.CallSoon(func() { s.resume(c) })
}

// serveWaiting hands a list's items to the clients that are blocked on it.
func (s *server) serveWaiting(e *entry) {
	var out encoder
	for e.isList() && s.waiting[e.key] != nil {
		c := s.waiting[e.key].Front().Value.(*client)
		encodeFirstItem(&out, e)
		if s.send(c, &out) { // a client that has just left takes nothing
			s.store.pop(e)
		}
		s.unblock(c)
	}
}

func encodeFirstItem(out *encoder, e *entry) {
	out.array(2)
	out.bulk([]byte(e.key))
	out.bulk(e.items.first.data)
}
