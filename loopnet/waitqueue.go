package loopnet

import (
	"math"
	"os"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
)

type waiters = container.Waiters[loop.Waker]

// A waitQueue holds the tasks that wait for one direction of a socket, oldest
// first, and the deadline of that direction.
//
// Only one waiter subscribes to the deadline's alarm, and it wakes the others
// when the deadline passes. So moving the deadline resumes nobody.
type waitQueue struct {
	waiters     waiters
	alarm       *loop.Alarm // made for the first deadline
	alarmWaiter loop.Waker  // the waiter that is subscribed to alarm, if any is
	expiries    uint32      // counts the deadlines that had passed when they were set or replaced
	batch       int         // how many waiters the latest event woke; zero once a task has had to wait again
	batchTurn   uint64      // the turn of that event
	hasDeadline bool
}

func (q *waitQueue) empty() bool { return q.waiters.Empty() }

// wakeOne wakes the oldest waiter. Use it for an event that one task can use up.
func (q *waitQueue) wakeOne() { q.waiters.WakeFirst() }

// wakeForEvent wakes the oldest waiter of a socket that is ready. If that waiter
// leaves it ready, the next turn brings another event. For as long as that goes
// on, each event wakes twice as many, so that the waiters keep up with a burst.
func (q *waitQueue) wakeForEvent(l env.Loop) {
	q.wakeOne()
	if q.empty() {
		return
	}
	turn := l.Turn()
	if turn != q.batchTurn+1 {
		q.batch = 0
	}
	q.batchTurn = turn
	most := 2 * q.batch
	q.batch = 1
	for q.batch < most && q.waiters.WakeFirst() {
		q.batch++
	}
}

// wakeAll is for an event that ends every wait, such as a close.
func (q *waitQueue) wakeAll() { q.waiters.WakeAll() }

func (q *waitQueue) expired() bool { return q.hasDeadline && q.alarm.Ready() }

func (q *waitQueue) setDeadline(l *loop.Loop, when time.Time) {
	wasExpired := q.expired()
	if q.alarm == nil {
		q.alarm = l.After(math.MaxInt64)
	}
	q.hasDeadline = !when.IsZero()
	if q.hasDeadline {
		q.alarm.ResetAt(onLoopClock(l, when))
	} else {
		q.unsubscribeAlarm()
	}
	if wasExpired || q.expired() {
		q.expiries++
		q.wakeAll()
	}
	q.subscribeAlarm()
}

// onLoopClock returns the time on l's clock that a deadline stands for.
func onLoopClock(l *loop.Loop, when time.Time) time.Time {
	if l.Clock() == nil || when.IsZero() || !builtFromTimeNow(when, l) {
		return when
	}
	// Rounding hides the real time since that call. In a bubble none has passed, and the result must be the same.
	return l.Now().Add((max(time.Until(when), 0) - 1).Round(time.Millisecond))
}

// builtFromTimeNow reports whether when is on package time's clock rather than on l's fake one.
func builtFromTimeNow(when time.Time, l *loop.Loop) bool {
	if when != when.Round(0) { // only != shows that it has a monotonic part
		return true
	}
	// In a bubble no time has a monotonic part. If the clocks are far apart, the much nearer one is meant.
	const farApart, muchNearer = 365 * 24 * time.Hour, 8
	return realtime.InBubble() && time.Until(l.Now()).Abs() > farApart && time.Until(when).Abs() < l.Since(when).Abs()/muchNearer
}

// subscribeAlarm makes sure that a waiter is woken at the deadline.
func (q *waitQueue) subscribeAlarm() {
	if q.hasDeadline && q.alarmWaiter == (loop.Waker{}) && !q.empty() {
		q.alarmWaiter = q.waiters.First()
		q.alarm.Subscribe(q.alarmWaiter)
	}
}

func (q *waitQueue) unsubscribeAlarm() {
	if q.alarmWaiter != (loop.Waker{}) {
		q.alarm.Unsubscribe(q.alarmWaiter)
		q.alarmWaiter = loop.Waker{}
	}
}

func (q *waitQueue) subscribe(w loop.Waker) {
	q.batch = 0
	q.waiters.Add(w)
	q.subscribeAlarm()
}

func (q *waitQueue) unsubscribe(w loop.Waker) {
	q.waiters.Remove(w)
	if w != q.alarmWaiter {
		return
	}
	q.unsubscribeAlarm()
	if !q.empty() && q.expired() {
		q.wakeAll()
	}
	q.subscribeAlarm()
}

// wait parks t once. Even after an error the caller should try its call again,
// since an event that ties with a deadline or a cancellation wins.
//
// A deadline that passes during the wait fails it, even if it has been replaced by the time t resumes.
func (q *waitQueue) wait(t *loop.Task) error {
	w, expiries := t.Waker(), q.expiries
	q.subscribe(w)
	defer q.unsubscribe(w)
	if err := t.Park(); err != nil {
		return err
	}
	if q.expiries != expiries || q.expired() {
		return os.ErrDeadlineExceeded
	}
	return nil
}

// waitQueues holds the queues for the two directions of a socket.
type waitQueues struct{ read, write waitQueue }

func (w *waitQueues) wakeReaders() { w.read.wakeAll() }
func (w *waitQueues) wakeWriters() { w.write.wakeAll() }

// park suspends t until it is woken through w.
func park(t *loop.Task, w *waiters) error {
	waker := t.Waker()
	w.Add(waker)
	defer w.Remove(waker)
	return t.Park()
}
