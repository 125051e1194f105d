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
type Chan[T any] struct {
	buffer    container.Queue[T]
	capacity  int
	closed    bool
	senders   waitQueue[T]
	receivers waitQueue[T]
	selectors container.Waiters[loop.Waker] // each item wakes one
	passOn    func()                        // passWakeUpOn, bound at its first use
	passing   bool                          // passOn is queued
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
	if !c.sendMustWait() {
		return c.TrySend(v)
	}
	c.selectors.WakeFirst()
	w := c.senders.add(v)
	defer c.senders.remove(w)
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
	defer c.receivers.remove(w)
	for w.pending(t) {
		if err := t.Park(); err != nil {
			return v, err
		}
	}
	return w.item, w.err
}

// TrySend is Send that returns ErrWouldBlock instead of waiting. Callbacks may use it.
// A task in Select has not promised to receive, so only one in Recv makes a rendezvous.
func (c *Chan[T]) TrySend(v T) error {
	switch {
	case c.closed:
		return ErrClosed
	case !c.receivers.empty():
		c.receivers.complete(v, nil)
	case c.sendMustWait():
		return ErrWouldBlock
	default:
		c.buffer.Push(v)
		c.selectors.WakeFirst()
	}
	return nil
}

func (c *Chan[T]) sendMustWait() bool {
	return !c.closed && c.receivers.empty() && c.buffer.Len() == c.capacity
}

// TryRecv is Recv that returns ErrWouldBlock instead of waiting. Callbacks may use it.
func (c *Chan[T]) TryRecv() (T, error) {
	var zero T
	switch {
	case c.buffer.Len() > 0:
		v := c.buffer.Pop()
		if !c.senders.empty() {
			c.buffer.Push(c.senders.complete(zero, nil))
		}
		return v, nil
	case !c.senders.empty():
		return c.senders.complete(zero, nil), nil
	case c.closed:
		return zero, ErrClosed
	default:
		return zero, ErrWouldBlock
	}
}

// Close fails waiting and later sends. Buffered items can still be received. It is idempotent.
func (c *Chan[T]) Close() {
	var zero T
	c.closed = true
	for !c.senders.empty() {
		c.senders.complete(zero, ErrClosed)
	}
	for !c.receivers.empty() {
		c.receivers.complete(zero, ErrClosed)
	}
	c.selectors.WakeAll()
}

// Len returns the number of buffered items.
func (c *Chan[T]) Len() int { return c.buffer.Len() }

// Ready reports whether Recv would return at once. A nil Chan is never ready.
func (c *Chan[T]) Ready() bool {
	return c != nil && (c.buffer.Len() > 0 || !c.senders.empty() || c.closed)
}

// Subscribe implements loop.Awaitable.
func (c *Chan[T]) Subscribe(w loop.Waker) {
	if c != nil {
		c.selectors.Add(w)
	}
}

// Unsubscribe implements loop.Awaitable.
func (c *Chan[T]) Unsubscribe(w loop.Waker) {
	if c == nil || c.selectors.Remove(w) || c.selectors.Empty() || c.passing || w.Loop() == nil {
		return
	}
	// This task was woken for an item, but may not take it. Look again once it has had the chance.
	if c.passOn == nil {
		c.passOn = c.passWakeUpOn
	}
	c.passing = true
	w.Loop().CallSoon(c.passOn)
}

// passWakeUpOn wakes the next task in Select if an item has been left.
func (c *Chan[T]) passWakeUpOn() {
	c.passing = false
	if c.Ready() {
		c.selectors.WakeFirst()
	}
}
