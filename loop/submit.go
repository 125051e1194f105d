package loop

import (
	"context"
	"sync/atomic"
)

// Submit runs fn as a task on l and waits for its result. It is for goroutines
// other than the loop's: on the loop it would wait for itself.
//
// If ctx ends before the task starts, it never does, and Submit returns ctx's
// error. If ctx ends later, Submit cancels the task and still waits for it, so
// fn never outlives the call. Submit fails at once where Post would.
func Submit[T any](ctx context.Context, l *Loop, fn func(*Task) (T, error)) (T, error) {
	mustHaveFunc("Submit", fn != nil)
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	s := &submission[T]{ctx: ctx, fn: fn, done: make(chan struct{})}
	if err := l.Post(func() { l.start(&s.task, s, nil) }); err != nil {
		return zero, err
	}
	select {
	case <-s.done:
	case <-ctx.Done():
		if s.claimed.CompareAndSwap(false, true) {
			return zero, ctx.Err()
		}
		l.inbox.notify(s.task.root.cancel)
		<-s.done
	}
	return s.value, s.err
}

type submission[T any] struct {
	task    Task
	ctx     context.Context
	fn      func(*Task) (T, error)
	claimed atomic.Bool // by the task starting, or by Submit giving up
	done    chan struct{}
	value   T
	err     error
}

func (s *submission[T]) run(t *Task) (err error) {
	if s.ctx.Err() != nil || !s.claimed.CompareAndSwap(false, true) {
		return s.ctx.Err()
	}
	s.value, err = s.fn(t)
	return err
}

func (s *submission[T]) code() uintptr { return codeOf(s.fn) }

func (s *submission[T]) finish(err error) {
	if s.err = err; s.task.root.isCancellation(err) {
		s.err = withContextError(s.ctx, err)
	}
	close(s.done)
}
