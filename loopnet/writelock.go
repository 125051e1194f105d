package loopnet

import "github.com/tickloop/tickloop/loop"

// A writeLock lets one task write at a time, in the order of their calls. Only
// the holder waits for room, so room in the socket resumes one task.
type writeLock struct {
	queue  waiters
	holder loop.Waker // wakes the holder from its latest wait
	held   bool
}

// lock reports whether t now holds the lock. A task that must wait for it does
// so in q, whose deadline applies, and gives up if q wakes it.
//
// An error beside true means that the lock came at the same time as a deadline.
func (l *writeLock) lock(t *loop.Task, q *waitQueue) (locked bool, err error) {
	if !l.held {
		l.held = true
		return true, nil
	}
	w := t.Waker()
	l.queue.Add(w)
	defer l.queue.Remove(w)
	err = q.wait(t)
	return l.holder == w, err
}

// unlock hands the lock to the oldest waiter, so that no later call can take it first.
func (l *writeLock) unlock() {
	l.holder = l.queue.First()
	l.held = l.queue.WakeFirst()
}

// wait parks the holder t in q, until wakeHolder or q wakes it.
func (l *writeLock) wait(t *loop.Task, q *waitQueue) error {
	l.holder = t.Waker()
	return q.wait(t)
}

// park is wait with no queue, and so with no deadline.
func (l *writeLock) park(t *loop.Task) error {
	l.holder = t.Waker()
	return t.Park()
}

func (l *writeLock) wakeHolder() { l.holder.Wake() }
