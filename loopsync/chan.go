package loopsync

import (
	"errors"
	"fmt"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

var (
	// ErrClosed is the result of sending on a closed channel, and of receiving from one that is also drained.
	ErrClosed = errors.New("loopsync: channel is closed")
	// ErrWouldBlock is the result of a TrySend or TryRecv that would have to wait.
	ErrWouldBlock = errors.New("loopsync: operation would block")
)

// A Chan is a bounded queue between tasks. Its receiving side is a loop.Awaitable.
// Tasks in Recv and in Select get items in the order they began to wait.
type Chan[T any] struct {
	buffer    container.Queue[T]
	capacity  int
	closed    bool
	senders   waitQueue[T]
	receivers waitQueue[T]

	// The line holds the tasks in Select, and the places of those in Recv that came after one of them.
	line container.Waiters[loop.Waker]
	// An item is kept for each task in Select that was woken for one, until that task resumes.
	offered container.Waiters[loop.Waker]
	offers  int

	passOn  func() // serves the next in line; bound at its first use
	passing bool   // passOn is queued
}

// NewChan returns a channel that buffers up to capacity items. With capacity 0
// a sender waits for a receiver. It panics if capacity is negative.
func NewChan[T any](capacity int) *Chan[T] {
	if capacity < 0 {
		panic(fmt.Sprintf("loopsync: NewChan: negative capacity %d", capacity))
	}
	return &Chan[T]{capacity: capacity}
}

// Send waits until v is buffered or received. If it returns an error, v was neither.
func (c *Chan[T]) Send(t *loop.Task, v T) error {
	if err := t.CheckpointFor(nil); err != nil {
		return err
	}
	if c.closed || c.buffer.Len() < c.capacity {
		return c.TrySend(v)
	}
	if !c.receivers.empty() && c.items() == 0 && c.receiverIsNext() {
		c.deliver(v, nil)
		return nil
	}
	w := c.senders.add(v)
	defer c.senders.remove(w)
	if c.hasWaiters() {
		c.serve()
	}
	for w.pending(t) { // not in a shared function, as each frame above Park slows the coroutine switch
		if err := t.Park(); err != nil {
			return err
		}
	}
	return w.err
}

// Recv waits for an item. It returns ErrClosed once c is closed and drained.
func (c *Chan[T]) Recv(t *loop.Task) (v T, err error) {
	if err := t.CheckpointFor(c); err != nil {
		return v, err
	}
	if c.Ready() {
		return c.TryRecv()
	}
	w := c.receivers.add(v)
	if !c.line.Empty() {
		w.place = t.Waker()
		c.line.Add(w.place)
	}
	defer c.leave(w)
	for w.pending(t) {
		if err := t.Park(); err != nil {
			return v, err
		}
	}
	return w.item, w.err
}

func (c *Chan[T]) leave(w *waiter[T]) {
	if w.inLine() {
		c.line.Remove(w.place)
	}
	c.receivers.remove(w)
}

// TrySend is Send that returns ErrWouldBlock instead of waiting. Callbacks may use it.
// A task in Select has not promised to receive, so only one in Recv makes a rendezvous.
func (c *Chan[T]) TrySend(v T) error {
	switch {
	case c.closed:
		return ErrClosed
	case c.items() == 0 && c.receiverIsNext():
		c.deliver(v, nil)
	case c.buffer.Len() < c.capacity:
		c.buffer.Push(v)
		if c.hasWaiters() {
			c.serve()
		}
	case !c.receivers.empty() && c.senders.empty(): // there is no room to keep v for a task in Select
		c.buffer.Push(v)
		c.deliver(c.buffer.Pop(), nil)
	default:
		return ErrWouldBlock
	}
	return nil
}

// TryRecv is Recv that returns ErrWouldBlock instead of waiting. Callbacks may use it.
func (c *Chan[T]) TryRecv() (v T, err error) {
	switch {
	case c.items() > 0:
		v = c.take()
		if c.hasWaiters() {
			c.serve()
		}
		return v, nil
	case c.closed:
		return v, ErrClosed
	default:
		return v, ErrWouldBlock
	}
}

// items returns how many there are to receive, those of waiting senders included.
func (c *Chan[T]) items() int { return c.buffer.Len() + c.senders.waiting.Len() }

// hasWaiters reports whether a task waits for an item, in Recv or in Select.
func (c *Chan[T]) hasWaiters() bool { return !c.receivers.empty() || !c.line.Empty() }

// take removes the oldest item, which must exist.
func (c *Chan[T]) take() T {
	var zero T
	if c.buffer.Len() == 0 {
		return c.senders.complete(zero, nil)
	}
	v := c.buffer.Pop()
	if !c.senders.empty() {
		c.buffer.Push(c.senders.complete(zero, nil))
	}
	return v
}

// receiverIsNext reports whether the task that has waited longest is in Recv.
func (c *Chan[T]) receiverIsNext() bool {
	if c.receivers.empty() {
		return false
	}
	w := c.receivers.oldest()
	return !w.inLine() || w.place == c.line.First()
}

// deliver ends the oldest Recv.
func (c *Chan[T]) deliver(v T, err error) {
	if w := c.receivers.oldest(); w.inLine() {
		c.line.Remove(w.place)
	}
	c.receivers.complete(v, err)
}

// serve gives the items that are kept for nobody to those who have waited longest.
func (c *Chan[T]) serve() {
	for c.items() > c.offers {
		switch receiver := c.receiverIsNext(); {
		case receiver && c.offers == 0: // or else the oldest item is another task's
			c.deliver(c.take(), nil)
		case !receiver && !c.line.Empty():
			c.offered.Add(c.line.First())
			c.offers++
			c.line.WakeFirst()
		default:
			return
		}
	}
}

// Close fails waiting and later sends. Buffered items can still be received. It is idempotent.
func (c *Chan[T]) Close() {
	var zero T
	c.closed = true
	for !c.senders.empty() {
		c.senders.complete(zero, ErrClosed)
	}
	c.serve()
	c.releaseIfClosed()
}

// releaseIfClosed ends every wait on a closed channel, once no item is kept for a task in Select.
func (c *Chan[T]) releaseIfClosed() {
	if !c.closed || c.offers > 0 && c.items() > 0 {
		return
	}
	var zero T
	for !c.receivers.empty() {
		c.deliver(zero, ErrClosed)
	}
	c.line.WakeAll()
}

// Len returns the number of buffered items.
func (c *Chan[T]) Len() int { return c.buffer.Len() }

// Ready reports whether Recv would return at once. A nil Chan is never ready.
func (c *Chan[T]) Ready() bool {
	return c != nil && (c.items() > c.offers || c.closed && c.items() == 0)
}

// Subscribe implements loop.Awaitable.
func (c *Chan[T]) Subscribe(w loop.Waker) {
	if c != nil {
		c.line.Add(w)
	}
}

// Unsubscribe implements loop.Awaitable.
func (c *Chan[T]) Unsubscribe(w loop.Waker) {
	if c == nil || c.line.Remove(w) || !c.offered.Remove(w) {
		return
	}
	c.offers--
	if c.passing || !c.hasWaiters() || w.Loop() == nil {
		return
	}
	// This task was woken for an item, but may not take it. Look again once it has had the chance.
	if c.passOn == nil {
		c.passOn = func() {
			c.passing = false
			c.serve()
			c.releaseIfClosed()
		}
	}
	c.passing = true
	w.Loop().CallSoon(c.passOn)
}
