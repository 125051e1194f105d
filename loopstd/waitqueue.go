package loopstd

import (
	"sync"
	"time"

	"github.com/tickloop/tickloop/internal/container"
)

// A waitQueue is the line of calls in one direction of a wrapper, under its deadline.
// Only the first call may proceed, and only that one is ever woken. It wakes the next
// when it leaves, if that can proceed too. The bridge's mutex guards the queue.
type waitQueue struct {
	mu       *sync.Mutex
	calls    container.List[*waiter]
	deadline time.Time
	timer    *time.Timer // runs while a call waits under a deadline
}

// A waiter is one call's place in a waitQueue.
type waiter struct {
	node  container.Node[*waiter]
	woken sync.Cond   // waiting on a Cond counts as durably blocked in a bubble
	ready func() bool // nil unless the call is waiting
}

func (q *waitQueue) join() *waiter {
	w := &waiter{woken: sync.Cond{L: q.mu}}
	q.calls.Push(&w.node, w)
	return w
}

// leave must be followed by wakeNext, once the call has taken what it came for.
func (q *waitQueue) leave(w *waiter) {
	q.calls.Remove(&w.node)
	if q.calls.Len() == 0 {
		q.stopTimer()
	}
}

func (q *waitQueue) isFirst(w *waiter) bool { return q.calls.Front() == &w.node }

// wait returns once w is first and wakeNext has found that ready returns true.
func (q *waitQueue) wait(w *waiter, ready func() bool) {
	q.startTimer()
	w.ready = ready
	w.woken.Wait()
	w.ready = nil
}

// wakeNext must follow every change that may let a call proceed or make it fail.
func (q *waitQueue) wakeNext() {
	if first := q.calls.Front(); first != nil && first.Value.ready != nil && first.Value.ready() {
		first.Value.woken.Signal()
	}
}

func (q *waitQueue) expired() bool { return !q.deadline.IsZero() && time.Until(q.deadline) <= 0 }

func (q *waitQueue) setDeadline(when time.Time) {
	q.deadline = when
	q.restartTimer()
}

func (q *waitQueue) restartTimer() {
	q.stopTimer()
	if q.calls.Len() > 0 && !q.expired() {
		q.startTimer()
	}
	q.wakeNext()
}

func (q *waitQueue) startTimer() {
	if q.timer != nil || q.deadline.IsZero() {
		return
	}
	q.timer = time.AfterFunc(time.Until(q.deadline), func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.restartTimer()
	})
}

func (q *waitQueue) stopTimer() {
	if q.timer != nil {
		q.timer.Stop()
		q.timer = nil
	}
}
