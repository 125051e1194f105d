package loopsim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
)

// The runQueue is the set of processes that have work at the present instant.
type runQueue struct {
	ready []*process

	// A loop that is given work between its steps, maybe by another goroutine, is listed here.
	anyNotified atomic.Bool
	mu          sync.Mutex
	notified    []*process
}

// A queueEntry is the part of a process that belongs to the runQueue.
type queueEntry struct {
	index    int // in ready, counted from 1; zero if it is not there
	notified atomic.Bool
}

func (q *runQueue) has(p *process) bool { return p.queued.index != 0 }

func (q *runQueue) add(p *process) {
	if !q.has(p) {
		q.ready = append(q.ready, p)
		p.queued.index = len(q.ready)
	}
}

func (q *runQueue) remove(p *process) {
	if i := p.queued.index; i != 0 {
		last := q.ready[len(q.ready)-1]
		q.ready[i-1], last.queued.index = last, i
		q.ready, p.queued.index = q.ready[:len(q.ready)-1], 0
	}
}

// pick returns one of the processes, which stays in the queue, or nil if there is none.
func (q *runQueue) pick(r *rand.Rand) *process {
	if q.anyNotified.Load() {
		q.rescheduleNotified()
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

// notify has p rescheduled before the next pick. Any goroutine may call it.
func (q *runQueue) notify(p *process) {
	if p.queued.notified.Swap(true) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.notified = append(q.notified, p)
	q.anyNotified.Store(true)
}

func (q *runQueue) rescheduleNotified() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.notified) > 1 { // the order in which goroutines arrived must not count
		slices.SortFunc(q.notified, func(a, b *process) int { return cmp.Compare(a.host.node.ID, b.host.node.ID) })
	}
	for _, p := range q.notified {
		p.queued.notified.Store(false)
		p.reschedule()
	}
	q.notified = q.notified[:0]
	q.anyNotified.Store(false)
}
