package loop

import "github.com/tickloop/tickloop/internal/container"

// A Task is a function that runs on a loop and can wait without blocking it. A
// function that takes a *Task may suspend; between its waits nothing else runs.
//
// A task must not suspend or end while it holds runtime.LockOSThread, and while
// any task is alive every Run and Close call must come in the same thread-lock
// state. The Go runtime treats anything else as fatal.
type Task struct {
	loop  *Loop
	body  taskBody
	co    *coroutine // nil until the task starts, and after it ends
	node  container.Node[*Task]
	group *Group // nil at the top level
	root  scope
	scope *scope // the innermost
	epoch uint64 // which Wakers are current

	state       taskState
	woken       bool
	lateTimeout bool // a Timeout began when some of the budget was already spent
	named       bool
	unwinding   bool  // Close has given up on it, so every wait panics
	budgetSpent uint8 // waits since it last suspended
	panics      uint8 // how many were raised to unwind it
}

// A taskState says where a task is.
type taskState uint8

const (
	taskQueued  taskState = iota // in the ready or yielded queue; then running
	taskRunning                  // then any other state
	taskParked                   // waiting for a Waker or a cancellation; then queued, or running if Close unwinds it
	taskEnded
)

// A taskBody is what a task runs, and where its result goes.
type taskBody interface {
	run(*Task) error
	code() uintptr // of the user's function, for reports
	finish(error)
}

// Current returns the running task, or nil in a callback.
func (l *Loop) Current() *Task { return l.tasks.current }

// Loop returns the loop that t runs on.
func (t *Task) Loop() *Loop { return t.loop }

// SetName names t in dumps and deadlock reports.
func (t *Task) SetName(name string) {
	if t.state != taskEnded {
		t.loop.tasks.names.set(t, name)
		t.named = true
	}
}

// start queues t to run body, as a child of g if that is not nil.
func (l *Loop) start(t *Task, body taskBody, g *Group) {
	t.loop, t.body, t.group, t.scope, t.root.task = l, body, g, &t.root, t
	if l.closer.expired() {
		t.state = taskEnded
		body.finish(errNotStarted)
		return
	}
	if g != nil {
		t.root.cancelled = g.scope.cancelled
		g.children.Push(&t.node, t)
	} else {
		t.root.cancelled = l.closer.begun()
		l.tasks.top.Push(&t.node, t)
	}
	l.tasks.total.Add(1)
	l.enqueue(runnable{task: t})
}

// resume runs t until it suspends or ends.
func (l *Loop) resume(t *Task) {
	caller := l.tasks.current
	if co := l.enterTask(t); co != nil {
		co.next()
	}
	l.tasks.current = caller
}

// enterTask makes t the running task and returns its coroutine, or nil if Close unwound it while it was queued.
func (l *Loop) enterTask(t *Task) *coroutine {
	if t.state == taskEnded {
		return nil
	}
	if t.co == nil {
		t.co = l.tasks.pool.get(l)
		t.co.task = t
	}
	l.tasks.current, t.state, t.budgetSpent = t, taskRunning, 0
	t.co.chosen, t.lateTimeout = nil, false
	l.watchdog.stepTask(t)
	return t.co
}

// suspend hands control back to the loop until the next resume.
func (t *Task) suspend(state taskState) {
	t.state, t.loop.tasks.current = state, nil
	t.co.yield(struct{}{})
}

// unpark queues t if it is parked.
func (t *Task) unpark() {
	if t.state == taskParked {
		t.state = taskQueued
		t.loop.tasks.wakeups++
		t.loop.enqueue(runnable{task: t})
	}
}

// execute runs on the task's coroutine. A Goexit passes through it to the
// goroutine that called Run.
func (t *Task) execute() {
	err := errGoexit
	defer func() {
		switch value := recover(); value {
		case nil:
		case unwindSignal{}:
			err = errUnwound
		default:
			err = newPanicError(value)
		}
		t.end(err)
	}()
	err = t.body.run(t)
}

func (t *Task) end(err error) {
	s := &t.loop.tasks
	t.co.timer.Cancel()
	t.co.task, t.co.chosen, t.co.userCode, t.co = nil, nil, 0, nil
	t.state = taskEnded
	t.root.endContext()
	if t.named {
		s.names.remove(t)
	}
	s.total.Add(-1)
	s.current = nil // the error handler may run below, and is no task
	if g := t.group; g != nil {
		g.children.Remove(&t.node)
		defer g.childEnded()
	} else {
		s.top.Remove(&t.node)
	}
	t.body.finish(err)
}
