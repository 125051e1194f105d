package looppool

import (
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/loop"
)

// Call runs fn as a task on the loop with the given index, and suspends t until it has the result.
// Only t waits, so two loops may call each other, and a loop may call itself.
// The task t may be on any loop; on virtual time, on Run's or one of the pool's.
//
// If t is cancelled before fn begins, fn never does. If t is cancelled later, so is fn, and Call
// still waits for it. A panic comes back as a *loop.PanicError. The error matches
// loop.ErrClosed if the target closes first, and Call fails at once where [Pool.Post] would.
func Call[S, R any](t *loop.Task, p *Pool[S], index int, fn func(*loop.Task, S) (R, error)) (R, error) {
	misuse.MustHaveFunc("looppool: Call", fn != nil)
	return callBy(t, p, index, fn, (*mailbox[S]).send)
}

// callUnlimited is Call for the pool's own few, which no backlog may fail.
func callUnlimited[S, R any](t *loop.Task, p *Pool[S], index int, fn func(*loop.Task, S) (R, error)) (R, error) {
	return callBy(t, p, index, fn, (*mailbox[S]).sendUnlimited)
}

func callBy[S, R any](t *loop.Task, p *Pool[S], index int, fn func(*loop.Task, S) (R, error),
	send func(*mailbox[S], message[S]) error,
) (R, error) {
	var zero R
	target := &p.member("Call", index).mailbox
	if err := t.CheckpointFor(nil); err != nil {
		return zero, err
	}
	c := &call[S, R]{fn: fn, target: target, replyTo: p.mailboxes[t.Loop()]}
	if c.replyTo == nil {
		c.outsider = innerOf(t.Loop())
	}
	if err := send(target, c); err != nil {
		return zero, err
	}
	if err := c.await(t); err != nil {
		if c.claimed.CompareAndSwap(false, true) {
			return zero, err
		}
		target.notify((*cancellation[S, R])(c))
		_ = t.Shield(func() error { return c.await(t) }) // nothing can cancel this wait
		if c.endedByClose {
			return c.value, err
		}
	}
	return c.value, c.err
}

// Each is [Call] on every loop at once, and returns the results by index. At the
// first error it cancels the other calls, waits for them, and returns no results.
func Each[S, R any](t *loop.Task, p *Pool[S], fn func(*loop.Task, S) (R, error)) ([]R, error) {
	misuse.MustHaveFunc("looppool: Each", fn != nil)
	results := make([]R, p.Len())
	err := t.Group(func(g *loop.Group) error {
		for index := range results {
			g.Go(func(t *loop.Task) (err error) {
				results[index], err = Call(t, p, index, fn)
				return err
			})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// A call is the one allocation of a Call. It is the request, the task, the reply and the cancellation.
type call[S, R any] struct {
	fn       func(*loop.Task, S) (R, error)
	target   *mailbox[S]
	replyTo  *mailbox[S] // nil if the caller's loop has none
	outsider env.Loop    // that loop, then
	claimed  atomic.Bool // by the target, or by the caller giving up

	// These belong to the caller's loop.
	replied bool
	caller  loop.Waker

	// These belong to the target until it has replied.
	endedByClose bool
	value        R
	err          error
	task         env.EmbeddedTask[loop.Task]
}

func (c *call[S, R]) await(t *loop.Task) error {
	for !c.replied {
		c.caller = t.Waker()
		if err := t.Park(); err != nil {
			return err
		}
	}
	return nil
}

// deliver runs the task at once, so that it begins before the next message does.
func (c *call[S, R]) deliver(m *mailbox[S]) {
	switch {
	case m.closing:
		c.drop(m)
	case c.claimed.CompareAndSwap(false, true):
		c.task.Body = c
		m.inner.StartNow(&c.task)
	}
}

func (c *call[S, R]) drop(*mailbox[S]) {
	c.endedByClose, c.err = true, loop.ErrClosed
	c.reply()
}

func (c *call[S, R]) Run(t *loop.Task) (err error) {
	c.value, err = c.fn(t, c.target.state)
	return err
}

func (c *call[S, R]) Func() any { return c.fn }

func (c *call[S, R]) Finish(err error) {
	c.err = err
	if err != nil && c.task.Task.IsCancellation(err) && c.target.loop.Closing() {
		c.endedByClose, c.err = true, loop.ErrClosed
	}
	c.reply()
}

func (c *call[S, R]) reply() {
	if c.replyTo != nil {
		c.replyTo.notify((*reply[S, R])(c))
	} else {
		c.outsider.Notify(c.wakeCaller)
	}
}

func (c *call[S, R]) wakeCaller() {
	c.replied = true
	c.caller.Wake()
}

// A reply is a call on its way back.
type reply[S, R any] call[S, R]

func (r *reply[S, R]) deliver(*mailbox[S]) { (*call[S, R])(r).wakeCaller() }

// A cancellation follows a call that has begun.
type cancellation[S, R any] call[S, R]

func (c *cancellation[S, R]) deliver(m *mailbox[S]) { m.inner.CancelTask(&c.task.Task) }
