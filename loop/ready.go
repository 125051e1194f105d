package loop

import "github.com/tickloop/tickloop/internal/container"

// The readyQueue holds callbacks and tasks in the order they became ready.
type readyQueue = container.Queue[runnable]

// A runnable has one of its fields set.
type runnable struct {
	fn   func()
	task *Task
}

// CallSoon runs fn in the next ready phase, after what is queued already. On a
// closed loop it does nothing.
func (l *Loop) CallSoon(fn func()) {
	mustHaveFunc("CallSoon", fn != nil)
	if !l.closer.done() {
		l.enqueue(runnable{fn: fn})
	}
}

func (l *Loop) enqueue(r runnable) {
	l.ready.Push(r)
	l.noteWork()
}

// runReady takes the first entry of the ready queue. It runs a callback itself, and
// for a task returns the coroutine to switch to.
func (l *Loop) runReady() *coroutine {
	r := l.ready.Pop()
	if r.task != nil {
		return l.enterTask(r.task)
	}
	l.call(r.fn)
	return nil
}
