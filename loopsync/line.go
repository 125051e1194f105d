package loopsync

import (
	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// maxSpareTickets bounds what a line keeps so that waiting does not allocate.
const maxSpareTickets = 64

// A line is a queue of waiting tasks. Whoever serves one hands over the item or
// lock on the spot, so the wait succeeds even if the task is cancelled before it resumes.
type line[T any] struct {
	waiting container.List[*ticket[T]]
	spare   []*ticket[T]
}

type ticket[T any] struct {
	node   container.Node[*ticket[T]]
	waker  loop.Waker
	item   T
	served bool
	err    error
}

// wait stands in line until it is served.
func (l *line[T]) wait(t *loop.Task) (err error) {
	var none T
	k := l.join(none)
	defer l.leave(k)
	for err == nil && k.awaits(t) {
		err = t.Park()
	}
	return err
}

// join takes a place at the back, which the caller must leave.
func (l *line[T]) join(item T) (k *ticket[T]) {
	if n := len(l.spare) - 1; n >= 0 {
		k, l.spare = l.spare[n], l.spare[:n]
	} else {
		k = new(ticket[T])
	}
	k.item = item
	l.waiting.Push(&k.node, k)
	return k
}

// awaits reports whether t has yet to be served, and readies k for its next Park.
func (k *ticket[T]) awaits(t *loop.Task) bool {
	k.waker = t.Waker()
	return !k.served
}

func (l *line[T]) leave(k *ticket[T]) {
	l.waiting.Remove(&k.node)
	*k = ticket[T]{}
	if len(l.spare) < maxSpareTickets {
		l.spare = append(l.spare, k)
	}
}

func (l *line[T]) empty() bool { return l.waiting.Len() == 0 }

// serve ends the oldest wait with item and err, and returns the item it waited with.
func (l *line[T]) serve(item T, err error) (brought T) {
	k := l.waiting.Front().Value
	l.waiting.Remove(&k.node)
	brought, k.item, k.err, k.served = k.item, item, err, true
	k.waker.Wake()
	return brought
}
