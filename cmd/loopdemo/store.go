package main

import (
	"bytes"
	"math"
	"time"

	"github.com/tickloop/tickloop/loop"
)

const (
	maxStore = 512 << 20 // bytes of keys and values, with the overheads below
	keyCost  = 256       // with an expiry and its timer
	itemCost = 48
)

// A store is the keys. Only the loop touches it, so it has no lock.
type store struct {
	loop     *loop.Loop
	heap     heapGuard
	entries  map[string]*entry
	room     int       // bytes left
	expiring int       // entries with an expiry
	frozen   time.Time // the time, inside atOneInstant
}

// An entry is a string, or a list if it has items.
type entry struct {
	key    string
	value  []byte
	items  *itemList // nil for a string
	cost   int
	expiry *expiry // nil for never
}

func (e *entry) isList() bool { return e.items != nil }

// An itemList is linked, so that its memory follows its length in both directions.
type itemList struct {
	first, last *item
	length      int
}

type item struct {
	data []byte
	next *item
}

func (l *itemList) push(data []byte) {
	added := &item{data: data}
	l.length++
	if l.first == nil {
		l.first = added
	} else {
		l.last.next = added
	}
	l.last = added
}

// An expiry counts in milliseconds, because Redis allows more than a Duration holds.
type expiry struct {
	from   time.Time
	millis int64
	timer  *loop.Timer
}

// find returns key's entry, or nil. I/O comes before timers in a turn, so it checks the expiry too.
func (s *store) find(key []byte) *entry {
	e := s.entries[string(key)]
	if e != nil && e.expiry != nil && s.millisLeft(e) <= 0 {
		s.remove(e)
		return nil
	}
	return e
}

// reserve sets the cost of key's entry e, which it adds if e is nil. It returns nil if there is no room.
func (s *store) reserve(e *entry, key []byte, cost int) *entry {
	had := 0
	if e != nil {
		had = e.cost
	}
	if cost-had > s.room {
		return nil
	}
	if e == nil {
		e = &entry{key: string(key)}
		s.entries[e.key] = e
	}
	e.cost, s.room = cost, s.room-(cost-had)
	return e
}

// set makes key's entry e, which may be nil, a copy of value. It returns nil if there is no room.
func (s *store) set(e *entry, key, value []byte) *entry {
	cost := keyCost + len(key) + len(value)
	inPlace := e != nil && len(e.value) == len(value) && !e.isList()
	if !inPlace && !s.heap.allows(cost) {
		return nil
	}
	e = s.reserve(e, key, cost)
	if e == nil {
		return nil
	}
	if inPlace {
		copy(e.value, value)
	} else {
		e.value = bytes.Clone(value)
	}
	e.items = nil
	return e
}

// push appends copies of items to key's list e, which may be nil. It returns nil if there is no room.
func (s *store) push(e *entry, key []byte, items [][]byte) *entry {
	had, added := keyCost+len(key), 0
	if e != nil {
		had = e.cost
	}
	for _, data := range items {
		added += itemCost + len(data)
	}
	if !s.heap.allows(added) {
		return nil
	}
	e = s.reserve(e, key, had+added)
	if e == nil {
		return nil
	}
	if !e.isList() {
		e.items = new(itemList)
	}
	for _, data := range items {
		e.items.push(bytes.Clone(data))
	}
	return e
}

// pop drops a list's first item, and the list with its last.
func (s *store) pop(e *entry) {
	s.reserve(e, nil, e.cost-itemCost-len(e.items.first.data))
	e.items.first = e.items.first.next
	e.items.length--
	if e.items.length == 0 {
		e.items = nil
		s.remove(e)
	}
}

func (s *store) remove(e *entry) {
	s.persist(e)
	s.room += e.cost
	delete(s.entries, e.key)
}

// expire has e removed after millis. Renewing a lease only moves its timer.
func (s *store) expire(e *entry, millis int64) {
	now, d := s.now(), time.Duration(math.MaxInt64) // which the loop reads as never
	if millis < d.Milliseconds() {
		d = time.Duration(millis) * time.Millisecond
	}
	if e.expiry == nil {
		s.expiring++
		e.expiry = &expiry{timer: s.loop.CallLater(d, func() { s.remove(e) })}
	} else {
		e.expiry.timer.Reset(d)
	}
	e.expiry.from, e.expiry.millis = now, millis
}

func (s *store) persist(e *entry) {
	if e.expiry != nil {
		e.expiry.timer.Cancel()
		e.expiry = nil
		s.expiring--
	}
}

func (s *store) millisLeft(e *entry) int64 {
	return e.expiry.millis - s.now().Sub(e.expiry.from).Milliseconds()
}

// atOneInstant stops the store's clock while fn runs.
func (s *store) atOneInstant(fn func()) {
	s.frozen = s.loop.Now()
	fn()
	s.frozen = time.Time{}
}

func (s *store) now() time.Time {
	if s.frozen.IsZero() {
		return s.loop.Now()
	}
	return s.frozen
}
