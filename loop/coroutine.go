package loop

import "iter"

// maxSpares bounds the pools of idle coroutines and scopes.
const maxSpares = 1024

// A coroutine runs one task after another, and holds what only a started task needs.
type coroutine struct {
	task   *Task
	next   func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	timer  Timer     // for Sleep
	chosen Awaitable // what Select chose, if that was the task's last wait

	userCode uintptr // for stall reports, if the task's own function only wraps the user's
}

// A coroutinePool keeps idle coroutines until the Run call ends. The next call may
// come on a locked thread, and resuming an older coroutine from there is a fatal error.
type coroutinePool struct{ idle []*coroutine }

func (p *coroutinePool) get(l *Loop) *coroutine {
	if n := len(p.idle) - 1; n >= 0 {
		co := p.idle[n]
		p.idle[n], p.idle = nil, p.idle[:n]
		return co
	}
	co := new(coroutine)
	co.timer = l.taskTimer(func() { co.task.Waker().Wake() })
	co.next, co.stop = iter.Pull(func(yield func(struct{}) bool) {
		co.yield = yield
		for {
			taskFrame(l, co.task)
			if len(p.idle) == maxSpares {
				return
			}
			p.idle = append(p.idle, co)
			if !yield(struct{}{}) {
				return
			}
		}
	})
	return co
}

func (p *coroutinePool) drain() {
	for i, co := range p.idle {
		co.stop()
		p.idle[i] = nil
	}
	p.idle = p.idle[:0]
}
