package loopstd

import (
	"sync"
	"time"
)

// A waitQueue is where goroutines wait for one direction of a wrapper, under its
// deadline. The bridge's mutex guards it. Waiting on a sync.Cond counts as
// durably blocked in a bubble.
type waitQueue struct {
	changed  sync.Cond
	deadline time.Time
}

func (q *waitQueue) setDeadline(when time.Time) {
	q.deadline = when
	q.wakeAll() // to wait again under the new deadline
}

func (q *waitQueue) expired() bool { return !q.deadline.IsZero() && time.Until(q.deadline) <= 0 }

func (q *waitQueue) wakeAll() { q.changed.Broadcast() }

// wait returns after a wakeAll or at the deadline.
func (q *waitQueue) wait() {
	if !q.deadline.IsZero() {
		defer time.AfterFunc(time.Until(q.deadline), q.lockAndWakeAll).Stop()
	}
	q.changed.Wait()
}

func (q *waitQueue) lockAndWakeAll() {
	q.changed.L.Lock()
	defer q.changed.L.Unlock()
	q.wakeAll()
}
