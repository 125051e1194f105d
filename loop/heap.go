package loop

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sync/atomic"
)

const (
	minCompaction    = 64   // fewer dead entries are not worth a pass
	refreshesPerPass = 32   // refreshing one entry costs about as much as a pass over this many
	maxRecent        = 1024 // timers that wait to be inserted
	minShrink        = 4096 // a smaller table is not worth giving back
)

// A timerHeap holds the pending timers, and is updated lazily. Each entry owns a
// slot that points to its Timer. An entry is dead if the slot is nil, and stale
// if the Timer has since been given a later key. When such an entry reaches the
// top, a dead one is removed and a stale one is refreshed.
//
// New entries are inserted lazily, when one of them may be the earliest or there are
// many. Most timeouts are cancelled before that, and never reach the heap.
type timerHeap struct {
	entries     keyHeap
	recent      []key   // entries that have yet to be inserted
	recentBound instant // no deadline in recent is earlier
	due         []key   // taken out by takeDue; due[fired:] have yet to fire
	fired       int
	slots       []*Timer
	free        []uint32
	serial      uint64
	live        atomic.Int64
	dead        int
	joined      []instant // for sharedWakeUp
}

// count returns the number of pending timers. Any goroutine may call it.
func (h *timerHeap) count() int { return int(h.live.Load()) }

// set makes tm pending at when, after all others with that deadline.
func (h *timerHeap) set(tm *Timer, when instant) {
	if h.serial == serialMask {
		h.renumber()
	}
	if tm.pending() {
		if when >= tm.key.when { // its entry goes stale, and stays where it is
			h.serial += serialUnit
			tm.key = key{when, h.serial | tm.key.tag&^serialMask}
			return
		}
		h.cancel(tm)
	}
	if len(h.recent) == maxRecent {
		h.insertRecent()
	}
	if len(h.recent) == 0 || when < h.recentBound {
		h.recentBound = when
	}
	h.serial += serialUnit
	tm.key = key{when, h.serial | tm.key.tag&keptMask | h.takeSlot(tm)}
	h.recent = append(h.recent, tm.key)
	h.live.Add(1)
}

func (h *timerHeap) takeSlot(tm *Timer) uint64 {
	if last := len(h.free) - 1; last >= 0 {
		slot := h.free[last]
		h.slots[slot], h.free = tm, h.free[:last]
		return uint64(slot)
	}
	return h.addSlot(tm)
}

func (h *timerHeap) addSlot(tm *Timer) uint64 {
	if len(h.slots) > slotMask {
		panic(fmt.Sprintf("loop: more than %d timers, counting those just cancelled", slotMask+1))
	}
	h.slots = append(h.slots, tm)
	return uint64(len(h.slots) - 1)
}

// insertRecent must come before any use of the entries as a whole.
func (h *timerHeap) insertRecent() {
	for _, k := range h.recent {
		if h.slots[k.slot()] == nil {
			h.freeSlot(k)
		} else {
			h.entries.push(k)
		}
	}
	h.recent = h.recent[:0]
}

// detach marks tm as not pending, and returns the slot it had.
func (h *timerHeap) detach(tm *Timer) uint32 {
	slot := tm.key.slot()
	h.slots[slot] = nil
	tm.key.tag &= keptMask
	h.live.Add(-1)
	return slot
}

// cancel removes a pending timer.
func (h *timerHeap) cancel(tm *Timer) {
	slot := h.detach(tm)
	if last := len(h.recent) - 1; last >= 0 && h.recent[last].slot() == slot {
		h.recent, h.free = h.recent[:last], append(h.free, slot)
	} else {
		h.dead++
	}
	h.reclaim()
}

// bound returns a lower bound on the deadlines, leaving out those that takeDue set
// aside. It is cheaper than next, as it reads no Timer.
func (h *timerHeap) bound() instant {
	bound := never
	if len(h.entries) > 0 {
		bound = h.entries[0].when
	}
	if len(h.recent) > 0 {
		bound = min(bound, h.recentBound)
	}
	return bound
}

// next returns the earliest live deadline, or never.
func (h *timerHeap) next() instant { return h.nextWithin(never) }

// nextWithin is next, except that beyond horizon it may return a live timer's earlier deadline.
func (h *timerHeap) nextWithin(horizon instant) instant {
	next := h.top(horizon)
	for _, k := range h.due[h.fired:] {
		if tm := h.slots[k.slot()]; tm != nil {
			next = min(next, tm.key.when)
			if tm.key == k {
				break
			}
		}
	}
	return next
}

// top returns the earliest deadline, as nextWithin does, apart from those that takeDue
// set aside. If there is one, its entry is then at the top of the heap.
func (h *timerHeap) top(horizon instant) instant {
	when := h.refreshTop(horizon)
	if len(h.recent) > 0 && h.recentBound <= when {
		h.insertRecent()
		return h.refreshTop(horizon)
	}
	return when
}

// refreshTop returns the deadline of the top entry. First it removes dead entries from the
// top, and refreshes stale ones unless they are beyond horizon.
func (h *timerHeap) refreshTop(horizon instant) instant {
	for refreshed := 0; len(h.entries) > 0; refreshed++ {
		k := h.entries[0]
		switch tm := h.slots[k.slot()]; {
		case tm != nil && (k.when > horizon || tm.key == k):
			return k.when
		case refreshed > minCompaction+len(h.entries)/refreshesPerPass:
			h.refreshKeys()
		case tm == nil:
			h.entries.pop()
			h.freeSlot(k)
		default:
			h.entries.sink(0, tm.key)
		}
	}
	return never
}

// takeDue sets aside the timers that are due, so that new ones wait for the next turn.
// So do those that are later than the next tick of a repeating timer that is catching up.
// It reports whether there is such a tick.
func (h *timerHeap) takeDue(now instant) (catchingUp bool) {
	for h.bound() <= now && h.top(now) <= now {
		k := h.entries[0]
		h.due = append(h.due, k)
		h.entries.pop()
		if tm := h.slots[k.slot()]; k.when < now && tm.owner.schedule != nil {
			if next := tm.owner.loop.clock.round(tm.nextTick()); next < now {
				now, catchingUp = next, true
			}
		}
	}
	return catchingUp
}

// boundWithDue is bound, with the timers that takeDue set aside.
func (h *timerHeap) boundWithDue() instant {
	if h.fired < len(h.due) {
		return min(h.due[h.fired].when, h.bound())
	}
	return h.bound()
}

// nextDue returns a timer that takeDue set aside and that is still due, or nil.
func (h *timerHeap) nextDue() *Timer {
	for h.fired < len(h.due) {
		k := h.due[h.fired]
		h.fired++
		switch tm := h.slots[k.slot()]; {
		case tm == nil:
			h.freeSlot(k)
		case tm.key != k:
			h.entries.push(tm.key)
		default:
			h.free = append(h.free, h.detach(tm))
			return tm
		}
	}
	h.due, h.fired = h.due[:0], 0
	h.reclaim()
	return nil
}

// putBackDue undoes takeDue for the timers that a Goexit kept from firing.
func (h *timerHeap) putBackDue() {
	for _, k := range h.due[h.fired:] {
		h.entries.push(k)
	}
	h.due, h.fired = h.due[:0], 0
}

func (h *timerHeap) freeSlot(k key) {
	h.free = append(h.free, k.slot())
	h.dead--
}

// reclaim keeps memory in proportion to the live timers.
func (h *timerHeap) reclaim() {
	live := int(h.live.Load())
	if h.dead > live && h.dead >= minCompaction {
		h.compact()
	}
	if len(h.slots) > minShrink && len(h.slots) > 16*live && len(h.due) == 0 {
		h.shrink()
	}
}

func (h *timerHeap) compact() {
	h.recent = h.withoutDead(h.recent)
	h.entries = h.withoutDead(h.entries)
	h.due = h.due[:h.fired+len(h.withoutDead(h.due[h.fired:]))]
	h.entries.heapify()
}

// refreshKeys brings every entry up to date in one pass.
func (h *timerHeap) refreshKeys() {
	for i, k := range h.entries {
		if tm := h.slots[k.slot()]; tm != nil {
			h.entries[i] = tm.key
		}
	}
	h.compact()
}

func (h *timerHeap) withoutDead(keys []key) []key {
	kept := keys[:0]
	for _, k := range keys {
		if h.slots[k.slot()] == nil {
			h.freeSlot(k)
		} else {
			kept = append(kept, k)
		}
	}
	return kept
}

func (h *timerHeap) pendingTimers() []*Timer {
	timers := make([]*Timer, 0, h.live.Load())
	for _, tm := range h.slots {
		if tm != nil {
			timers = append(timers, tm)
		}
	}
	return timers
}

// inOrder returns the pending timers in the order they will fire.
func (h *timerHeap) inOrder() []*Timer {
	timers := h.pendingTimers()
	slices.SortFunc(timers, func(a, b *Timer) int {
		return cmp.Or(cmp.Compare(a.key.when, b.key.when), cmp.Compare(a.key.tag, b.key.tag))
	})
	return timers
}

// shrink rebuilds the tables from the pending timers, with no room to spare.
func (h *timerHeap) shrink() {
	timers := h.pendingTimers()
	h.slots, h.entries = timers, make(keyHeap, len(timers))
	h.recent, h.due, h.free, h.dead = nil, nil, nil, 0
	for slot, tm := range timers {
		tm.key.tag = tm.key.tag&^slotMask | uint64(slot)
		h.entries[slot] = tm.key
	}
	h.entries.heapify()
}

// renumber closes the gaps between the serial numbers in use, which run out
// after 2^33 settings. Any two keys compare as they did, so no entry moves.
func (h *timerHeap) renumber() {
	var tags []*uint64
	for _, tm := range h.pendingTimers() {
		tags = append(tags, &tm.key.tag)
	}
	for _, keys := range [][]key{h.entries, h.recent, h.due[h.fired:]} {
		for i := range keys {
			tags = append(tags, &keys[i].tag)
		}
	}
	slices.SortFunc(tags, func(a, b *uint64) int { return cmp.Compare(*a, *b) })
	var last uint64
	h.serial = 0
	for _, tag := range tags {
		if serial := *tag & serialMask; serial != last {
			last, h.serial = serial, h.serial+serialUnit
		}
		*tag = h.serial | *tag&^serialMask
	}
}

// A key orders timers: by deadline, then by when they were set. It holds no
// pointer, so the garbage collector never scans a heap of them.
type key struct {
	when instant
	tag  uint64 // from the top: serial number, slack, forTask, slot
}

// The parts of a tag.
const (
	slotMask   = 1<<26 - 1
	forTask    = slotMask + 1 // the timer wakes a task, so it still fires during Close
	slackUnit  = forTask << 1
	slackMask  = serialUnit - slackUnit
	serialUnit = slackUnit << 4
	keptMask   = forTask | slackMask // what outlasts a setting
	serialMask = ^uint64(serialUnit - 1)
)

func (k key) slot() uint32 { return uint32(k.tag & slotMask) }

// before returns 1 if k sorts before other and 0 if not, without a branch.
func (k key) before(other key) int {
	const sign = 1 << 63
	_, borrow := bits.Sub64(k.tag, other.tag, 0)
	_, borrow = bits.Sub64(uint64(k.when)^sign, uint64(other.when)^sign, borrow)
	return int(borrow)
}

// A keyHeap is a 4-ary min-heap.
type keyHeap []key

func (h keyHeap) heapify() {
	for i := (len(h)+2)/4 - 1; i >= 0; i-- {
		h.sink(i, h[i])
	}
}

func (h *keyHeap) push(k key) {
	*h = append(*h, k)
	entries, i := *h, len(*h)-1
	for i > 0 {
		parent := (i - 1) >> 2
		if k.before(entries[parent]) == 0 {
			break
		}
		entries[i], i = entries[parent], parent
	}
	entries[i] = k
}

func (h *keyHeap) pop() {
	last := len(*h) - 1
	k := (*h)[last]
	*h = (*h)[:last]
	if last > 0 {
		h.sink(0, k)
	}
}

// sink puts k at i or below.
func (h keyHeap) sink(i int, k key) {
	for {
		first := 4*i + 1
		least := first
		if first+4 <= len(h) {
			// Six independent comparisons are quicker than three, of which the last depends on the others.
			e := (*[4]key)(h[first:])
			left, right := e[1].before(e[0]), e[3].before(e[2])
			rightWins := (e[2].before(e[0]) & e[2].before(e[1])) | (e[3].before(e[0]) & e[3].before(e[1]))
			least += rightWins<<1 | right&rightWins | left&^rightWins
		} else if first >= len(h) {
			break
		} else {
			for child := first + 1; child < len(h); child++ {
				least += (child - least) * h[child].before(h[least])
			}
		}
		if h[least].before(k) == 0 {
			break
		}
		h[i], i = h[least], least
	}
	h[i] = k
}
