package loop

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/traceback"
)

// Post queues fn to run on the loop. Any goroutine may call it. It never blocks,
// and one sender's functions run in the order posted. If it returns nil, fn runs,
// during Close at the latest. Otherwise the error is ErrClosed or matches ErrBacklog.
func (l *Loop) Post(fn func()) error {
	misuse.MustHaveFunc("loop: Post", fn != nil)
	return l.inbox.post(fn)
}

// Notice returns a function, notify, that has fn run on the loop. Any goroutine
// may call either. Unlike Post, notify works with a full backlog and during Close.
// In return, the calls that come before fn has started are merged into one. A
// library's goroutine uses it to hand back a result that must not be lost.
func (l *Loop) Notice(fn func()) (notify func()) {
	misuse.MustHaveFunc("loop: Notice", fn != nil)
	var queued atomic.Bool
	run := func() {
		queued.Swap(false) // unlike a Store, this orders the merged calls before fn
		fn()
	}
	return func() {
		if !queued.Swap(true) {
			l.inbox.notify(run)
		}
	}
}

// runPosted is the phase of a turn that runs the posted functions.
func (l *Loop) runPosted() {
	l.inbox.takeBatch()
	for fn := l.inbox.next(); fn != nil; fn = l.inbox.next() {
		l.call(fn)
	}
}

// Submit runs fn as a task on l and waits for its result. It is for goroutines
// other than the loop's: on the loop it panics, as it would wait for itself.
//
// If ctx ends before the task starts, it never does, and Submit returns ctx's
// error. If ctx ends later, Submit cancels the task and still waits for it, so
// fn never outlives the call. Submit fails at once where Post would.
func Submit[T any](ctx context.Context, l *Loop, fn func(*Task) (T, error)) (T, error) {
	misuse.MustHaveFunc("loop: Submit", fn != nil)
	var zero T
	var recheck <-chan time.Time
	if unsure := l.mustBeOffLoop(); unsure {
		recheck = time.After(submitRecheck)
	}
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	s := &submission[T]{ctx: ctx, fn: fn, done: make(chan struct{})}
	if err := l.Post(func() { l.start(&s.task, s, nil) }); err != nil {
		return zero, err
	}
	if recheck == nil && ctx.Done() == nil { // a receive is much cheaper than a select
		<-s.done
		return s.value, s.err
	}
	for {
		select {
		case <-s.done:
			return s.value, s.err
		case <-recheck:
			if !s.claimed.Load() && l.waitsForCaller() {
				s.claimed.Store(true)
				panic(submittedOnLoop)
			}
		case <-ctx.Done():
			if s.claimed.CompareAndSwap(false, true) {
				return zero, ctx.Err()
			}
			l.inbox.notify(s.task.root.cancel)
			<-s.done
			return s.value, s.err
		}
	}
}

// submitRecheck is how long Submit waits in a coroutine before it stops the process to see whether the loop waits for it.
const submitRecheck = time.Second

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

func (s *submission[T]) code() traceback.Code { return traceback.CodeOf(s.fn) }

func (s *submission[T]) finish(err error) {
	s.err = err
	if s.task.root.isCancellation(err) {
		s.err = withContextError(s.ctx, err)
	}
	close(s.done)
}

// The inbox is how other goroutines reach the loop: with functions to run, and
// with wake-ups. Any goroutine may call post, notify, wake and backlog.
type inbox struct {
	env         env.Environment
	batch       container.Queue[func()] // the functions that the loop is running; it needs no lock
	batchLen    atomic.Int64            // a copy of batch.Len that any goroutine may read
	nonEmpty    atomic.Bool             // queue has a function
	wakePending atomic.Bool             // wake was called since the loop last polled

	mu            sync.Mutex
	queue         container.Queue[func()]
	limit         int
	refusePosts   bool
	refuseNotices bool
}

func (in *inbox) init(e env.Environment, limit int) { in.env, in.limit = e, limit }

func (in *inbox) post(fn func()) error {
	in.mu.Lock()
	switch {
	case in.refusePosts:
		in.mu.Unlock()
		return ErrClosed
	case in.queue.Len() >= in.limit:
		in.mu.Unlock()
		return fmt.Errorf("%w: the limit is %d posted functions", ErrBacklog, in.limit)
	}
	in.pushAndUnlock(fn)
	return nil
}

// notify is post for the library's own use. It has no limit, and only a closed loop drops fn.
func (in *inbox) notify(fn func()) { in.tryNotify(fn) }

// tryNotify is notify, and reports whether fn will run.
func (in *inbox) tryNotify(fn func()) bool {
	in.mu.Lock()
	if in.refuseNotices {
		in.mu.Unlock()
		return false
	}
	in.pushAndUnlock(fn)
	return true
}

func (in *inbox) pushAndUnlock(fn func()) {
	in.queue.Push(fn)
	first := in.queue.Len() == 1
	if first {
		in.nonEmpty.Store(true)
	}
	in.mu.Unlock()
	if first {
		in.wake()
	}
}

// wake ends the loop's current or next wait.
func (in *inbox) wake() {
	in.wakePending.Store(true)
	in.env.Wake()
}

func (in *inbox) clearWake() {
	if in.wakePending.Load() { // a Load is much cheaper than a Store
		in.wakePending.Store(false)
	}
}

// wasWoken reports whether the loop must take another turn before it sleeps or jumps.
func (in *inbox) wasWoken() bool { return in.wakePending.Load() || in.nonEmpty.Load() }

func (in *inbox) hasPosts() bool { return in.nonEmpty.Load() || in.batch.Len() > 0 }

// takeBatch hands what has been queued to next, unless a Goexit left a batch unfinished.
func (in *inbox) takeBatch() {
	if in.nonEmpty.Load() && in.batch.Len() == 0 {
		in.swapQueues()
	}
}

func (in *inbox) swapQueues() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.batch, in.queue = in.queue, in.batch
	in.batchLen.Store(int64(in.batch.Len()))
	in.nonEmpty.Store(false)
}

// next removes and returns the first function of the batch, or nil.
func (in *inbox) next() func() {
	if in.batch.Len() == 0 {
		return nil
	}
	in.batchLen.Add(-1)
	return in.batch.Pop()
}

func (in *inbox) backlog() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.queue.Len() + int(in.batchLen.Load())
}

// peek returns the next n functions to run, or all if there are fewer.
func (in *inbox) peek(n int) (fns []func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, q := range []*container.Queue[func()]{&in.batch, &in.queue} {
		for i := range min(q.Len(), n-len(fns)) {
			fns = append(fns, *q.At(i))
		}
	}
	return fns
}

// stopPosts makes post fail from now on.
func (in *inbox) stopPosts() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusePosts = true
}

// stopNotices makes notify do nothing from now on.
func (in *inbox) stopNotices() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refuseNotices = true
}
