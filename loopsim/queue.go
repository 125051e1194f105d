package loopsim

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// The runQueue is the set of processes that have work at the present instant.
type runQueue struct {
	ready []*process

	// A loop that gets work between its steps says so here, maybe from another goroutine.
	anyDisturbed atomic.Bool
	mu           sync.Mutex
	disturbed    []*process
}

func (q *runQueue) add(p *process) {
	if p.place == 0 {
		q.ready = append(q.ready, p)
		p.place = len(q.ready)
	}
}

func (q *runQueue) remove(p *process) {
	if p.place != 0 {
		last := q.ready[len(q.ready)-1]
		q.ready[p.place-1], last.place = last, p.place
		q.ready, p.place = q.ready[:len(q.ready)-1], 0
	}
}

// pick returns one of the processes, which stays in the queue, or nil.
func (q *runQueue) pick(r *rand.Rand) *process {
	if q.anyDisturbed.Load() {
		q.reviewDisturbed()
	}
	switch len(q.ready) {
	case 0:
		return nil
	case 1:
		return q.ready[0]
	default:
		return q.ready[r.IntN(len(q.ready))]
	}
}

// disturb has p reviewed before the next pick. Any goroutine may call it.
func (q *runQueue) disturb(p *process) {
	if p.disturbed.Swap(true) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.disturbed = append(q.disturbed, p)
	q.anyDisturbed.Store(true)
}

func (q *runQueue) reviewDisturbed() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, p := range q.disturbed {
		p.disturbed.Store(false)
		p.reschedule()
	}
	q.disturbed = q.disturbed[:0]
	q.anyDisturbed.Store(false)
}
