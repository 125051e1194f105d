package loopsim

import "slices"

// A task in Settle waits for all the work of the present instant, on every host. So
// its process is not runnable, and is listed here until the world has nothing else to do.
type settleQueue struct{ waiting []*process }

func (q *settleQueue) add(p *process) {
	if !p.settle.listed {
		p.settle.listed = true
		q.waiting = append(q.waiting, p)
	}
}

// A settleState is the part of a process that belongs to the settleQueue.
type settleState struct {
	listed  bool
	allowed bool // its next step may resume a task from Settle
}

// releaseSettler makes the process that has waited longest runnable, and reports whether it
// did. It does not while anything else is left of this instant. Every host must be idle.
func (w *World) releaseSettler() bool {
	q := &w.settlers
	if len(q.waiting) == 0 || w.pacer.hasWaiters() {
		return false
	}
	if next, ok := w.agenda.Next(); ok && next <= w.agenda.Now() {
		return false
	}
	for len(q.waiting) > 0 {
		p := q.waiting[0]
		q.waiting, p.settle.listed = slices.Delete(q.waiting, 0, 1), false
		if !p.down && !p.stalled() && p.inner.Settling() { // a stalled one is listed again when it resumes
			p.settle.allowed = true
			w.queue.add(p)
			return true
		}
	}
	return false
}
