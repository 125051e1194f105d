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
	if !l.closer.finished {
		l.enqueue(runnable{fn: fn})
	}
}

func (l *Loop) enqueue(r runnable) {
	l.ready.Push(r)
	l.noteWork()
}

func (l *Loop) runReady() {
	for range l.ready.Len() {
		if r := l.ready.Pop(); r.task != nil {
			l.resume(r.task)
		} else {
			l.call(r.fn)
		}
	}
}

func (l *Loop) runYielded(n int) {
	for range n {
		l.resume(l.tasks.yielded.Pop())
	}
}
