package loop

import (
	"context"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/traceback"
)

// A Future is the result, now or later, of a task, a promise or a helper job.
// Its methods belong to the loop's goroutine.
type Future[T any] struct {
	value T // first, since an empty last field is padded
	outcome
}

// An outcome is the part of a Future that does not depend on its type.
type outcome struct {
	loop      *Loop
	err       error
	waiters   container.Waiters[Waker]
	callbacks *[]func()             // a pointer to save space, as few futures have any
	source    interface{ cancel() } // nil for a promise, and once done
	done      bool
	expected  bool // somebody has the result, or will get it
	unread    bool // its error is among the loop's unreadFailures
}

// NewPromise returns a future and the function that settles it. The first
// settle wins. Other goroutines must go through Post to call it.
func NewPromise[T any](l *Loop) (f *Future[T], settle func(T, error)) {
	promise := &Future[T]{outcome: outcome{loop: l}} // capturing the result f would cost an allocation
	return promise, func(value T, err error) {
		l.mustBeOnLoop()
		if !promise.done {
			promise.value = value
			promise.settle(err)
		}
	}
}

// Await waits for the result. If t is cancelled first it returns
// context.Canceled and leaves the future alone. It panics if the future is t's own.
func (f *Future[T]) Await(t *Task) (T, error) {
	err := t.CheckpointFor(f)
	for err == nil && !f.done {
		if f.isResultOf(t) {
			panic(awaitsItself)
		}
		w := t.Waker()
		f.waiters.Add(w)
		for t.blocked() { // this is Park, without its frame; see drive
			t.suspend(taskParked)
		}
		f.waiters.Remove(w)
		err = t.endPark()
		if f.done {
			err = nil
		}
	}
	if err != nil {
		var zero T
		return zero, err
	}
	f.expect() // this is take, which is not inlined
	return f.value, f.err
}

// OnDone has fn called with the result. The call is always queued, even if the future is done.
func (f *Future[T]) OnDone(fn func(T, error)) {
	f.loop.mustBeOnLoop()
	misuse.MustHaveFunc("loop: OnDone", fn != nil)
	f.expect()
	call := func() {
		f.loop.watchdog.step(fn)
		fn(f.value, f.err)
	}
	if f.done {
		f.loop.CallSoon(call)
	} else if f.callbacks == nil {
		f.callbacks = &[]func(){call}
	} else {
		*f.callbacks = append(*f.callbacks, call)
	}
}

// Cancel cancels the future's task, which ends when it will. A promise or a
// helper job's future is settled at once, with context.Canceled. Cancel does
// nothing to a future that is done.
func (f *Future[T]) Cancel() {
	f.loop.mustBeOnLoop()
	if f.source != nil {
		f.source.cancel()
	} else if !f.done {
		f.settle(context.Canceled)
	}
}

// Ready reports whether the future is done.
func (f *Future[T]) Ready() bool { return f != nil && f.done }

// Subscribe implements Awaitable.
func (f *Future[T]) Subscribe(w Waker) {
	if f != nil {
		f.waiters.Add(w)
	}
}

// Unsubscribe implements Awaitable.
func (f *Future[T]) Unsubscribe(w Waker) {
	if f != nil {
		f.waiters.Remove(w)
	}
}

const awaitsItself = "loop: a task waits for its own future, which cannot be done until the task ends"

func (f *Future[T]) isResultOf(t *Task) bool { return f != nil && f.source == &t.root }

func (f *Future[T]) take() (T, error) {
	f.expect()
	return f.value, f.err
}

func (o *outcome) expect() {
	o.expected = true
	if o.unread {
		o.loop.unread.read(o)
	}
}

func (o *outcome) settle(err error) {
	o.done, o.err, o.source = true, err, nil
	o.waiters.WakeAll()
	if o.callbacks != nil {
		o.loop.tasks.wakeups++
		for _, call := range *o.callbacks {
			o.loop.CallSoon(call)
		}
		o.callbacks = nil
	}
}

// settleOrReport settles with an error, and reports it unless somebody takes the result.
func (o *outcome) settleOrReport(err error) {
	awaited := !o.waiters.Empty()
	o.settle(err)
	report := func() {
		if !o.expected {
			o.loop.reportFailure(err)
		}
	}
	switch l := o.loop; {
	case l.tasks.overBudget > 0: // such a task may have yielded at the start of its Await, and resumes within two turns
		l.CallSoon(func() { l.CallSoon(report) })
	case awaited:
		l.CallSoon(report) // after the waiters, since a Select may choose something else
	default:
		report()
	}
}

// settleFailure leaves err, the failure of code, in the future until somebody asks.
// If nobody does it is logged. Only a panic is reported.
func (o *outcome) settleFailure(err error, code traceback.Code) {
	if isPanic(err) {
		o.settleOrReport(err)
		return
	}
	o.settle(err)
	if l := o.loop; !o.expected && !everyLeaf(err, isAbruptEnd) && !(*moduleView)(l).Process().Down() {
		l.unread.add(o, code)
	}
}

func (l *Loop) reportFailure(err error) {
	if !everyLeaf(err, isAbruptEnd) {
		l.Report(err)
	}
}
