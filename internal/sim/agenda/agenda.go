// Package agenda holds a simulated world's clock and its queue of future events.
package agenda

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Never is the time at which sums saturate.
const Never time.Duration = math.MaxInt64

// An Entry is an event that can be scheduled. It is in an Agenda at most once.
type Entry struct {
	Fire  func()
	index int // in the heap, counted from 1; zero if it is not scheduled
}

// An Agenda fires entries in order of time, and ties in the order they were set.
// Its zero value is empty, at time zero.
type Agenda struct {
	now    atomic.Int64
	source func() time.Duration // see Follow
	heap   []slot
	serial uint64 // counts the calls of Set, to order ties
}

type slot struct {
	at     time.Duration
	serial uint64
	entry  *Entry
}

// before returns 1 if s is due before other and 0 if not. It has no branch, since the outcome is random.
func (s *slot) before(other *slot) int {
	_, borrow := bits.Sub64(s.serial, other.serial, 0)
	_, borrow = bits.Sub64(uint64(s.at), uint64(other.at), borrow)
	return int(borrow)
}

// Now returns the time since the world began. Any goroutine may call it.
func (a *Agenda) Now() time.Duration {
	if a.source != nil {
		return a.source()
	}
	return time.Duration(a.now.Load())
}

// Follow has Now return the reading of source, a clock that moves by itself. From
// then on Advance must not be called until the earliest entry is due.
func (a *Agenda) Follow(source func() time.Duration) { a.source = source }

// After returns the time d from now, or Never. A negative d is zero.
func (a *Agenda) After(d time.Duration) time.Duration {
	now := a.Now()
	return now + min(max(d, 0), Never-now)
}

// Set schedules e, or reschedules it, for a time that must not be in the past.
func (a *Agenda) Set(e *Entry, at time.Duration) {
	if e.index == 0 {
		a.heap = append(a.heap, slot{})
		e.index = len(a.heap)
	} else if a.heap[e.index-1].at == at {
		return
	}
	a.serial++
	a.sift(e.index-1, slot{at, a.serial, e})
}

// Cancel takes e off the agenda, if it is there.
func (a *Agenda) Cancel(e *Entry) {
	if e.index != 0 {
		a.remove(e)
	}
}

func (a *Agenda) remove(e *Entry) {
	hole, last := e.index-1, len(a.heap)-1
	moved := a.heap[last]
	e.index, a.heap[last], a.heap = 0, slot{}, a.heap[:last]
	if hole < last {
		a.sift(hole, moved)
	}
}

// Next returns the time of the earliest entry, and whether there is one.
func (a *Agenda) Next() (at time.Duration, ok bool) {
	if len(a.heap) == 0 {
		return 0, false
	}
	return a.heap[0].at, true
}

// Advance moves the clock to the earliest entry, which must exist, and fires all that are due then.
func (a *Agenda) Advance() {
	now := a.heap[0].at
	a.now.Store(int64(now))
	for len(a.heap) > 0 && a.heap[0].at == now {
		e := a.heap[0].entry
		a.remove(e)
		e.Fire()
	}
}

// sift moves the hole at i to where s belongs, and puts s in it. Most entries
// belong near the bottom, so the hole first goes all the way down, and then up.
func (a *Agenda) sift(i int, s slot) {
	heap := a.heap
	move := func(from int) {
		heap[i] = heap[from]
		heap[i].entry.index, i = i+1, from
	}
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) {
			child += heap[child+1].before(&heap[child])
		}
		move(child)
	}
	for i > 0 && s.before(&heap[(i-1)/2]) == 1 {
		move((i - 1) / 2)
	}
	heap[i], s.entry.index = s, i+1
}
