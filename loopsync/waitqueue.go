package loopsync

import (
	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// maxSpareWaiters bounds what a queue keeps so that waiting does not allocate.
const maxSpareWaiters = 64

// A waitQueue holds waiting tasks in the order they came. A waiter is given its item
// or lock when it is woken, so its wait succeeds even if it is cancelled before it resumes.
type waitQueue[T any] struct {
	waiting container.List[*waiter[T]]
	spare   container.FreeList[*waiter[T]]
}

type waiter[T any] struct {
	node  container.Node[*waiter[T]]
	waker loop.Waker
	place loop.Waker // stands for a task in Chan.Recv among those in Select, or is zero
	item  T
	done  bool
	err   error
}

// wait suspends t in the queue until complete reaches it.
func (q *waitQueue[T]) wait(t *loop.Task) (err error) {
	var none T
	w := q.add(none)
	defer q.remove(w)
	for err == nil && w.pending(t) {
		err = t.Park()
	}
	return err
}

// add puts a waiter at the back, which the caller must remove.
func (q *waitQueue[T]) add(item T) *waiter[T] {
	w, ok := q.spare.Get()
	if !ok {
		w = new(waiter[T])
	}
	w.item = item
	q.waiting.Push(&w.node, w)
	return w
}

// pending reports whether t must go on waiting, and prepares w for its next Park.
func (w *waiter[T]) pending(t *loop.Task) bool {
	w.waker = t.Waker()
	return !w.done
}

func (w *waiter[T]) inLine() bool { return w.place != loop.Waker{} }

func (q *waitQueue[T]) oldest() *waiter[T] { return q.waiting.Front().Value }

func (q *waitQueue[T]) remove(w *waiter[T]) {
	q.waiting.Remove(&w.node)
	*w = waiter[T]{}
	q.spare.Put(w, maxSpareWaiters)
}

func (q *waitQueue[T]) empty() bool { return q.waiting.Len() == 0 }

// complete ends the oldest wait with item and err, and returns the item it waited with.
func (q *waitQueue[T]) complete(item T, err error) (offered T) {
	w := q.oldest()
	q.waiting.Remove(&w.node)
	offered, w.item, w.err, w.done = w.item, item, err, true
	w.waker.Wake()
	return offered
}
