// Package container holds the small collections that the other packages share.
// Their zero values are ready to use, and none is safe for concurrent use.
package container

// keepSlots is the largest ring that an emptied Queue holds on to.
const keepSlots = 1 << 14

// A Queue is a first-in, first-out ring that grows as needed.
type Queue[T any] struct {
	ring []T // its length is a power of two
	head int
	n    int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.n }

// At returns the item i places from the front.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if q.n == len(q.ring) {
		q.grow()
	}
	q.ring[(q.head+q.n)&(len(q.ring)-1)] = v // with At, this method would not be inlined
	q.n++
}

// Pop removes and returns the front item, which must exist.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.n--
	if q.n == 0 && len(q.ring) > keepSlots {
		*q = Queue[T]{}
	}
	return v
}

func (q *Queue[T]) grow() {
	ring := make([]T, max(4, 2*len(q.ring)))
	n := copy(ring, q.ring[q.head:])
	copy(ring[n:], q.ring[:q.head])
	q.ring, q.head = ring, 0
}
