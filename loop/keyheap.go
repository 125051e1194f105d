package loop

import "math/bits"

// A key orders timers: by deadline, then by when they were set. It holds no
// pointer, so the garbage collector never scans a heap of them.
type key struct {
	when instant
	tag  uint64 // from the top: serial number, forTask, slot
}

// The parts of a tag.
const (
	slotMask   = 1<<26 - 1
	forTask    = slotMask + 1 // the timer wakes a task, so it still fires during Close
	serialUnit = forTask << 1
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
