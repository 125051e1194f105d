package loop

import (
	"iter"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/traceback"
)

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

	state                 taskState
	woken                 bool
	timeoutBeganMidBudget bool // a Timeout began when some of the budget was already spent
	named                 bool
	uninterruptible       bool  // it waits for a system call that nothing can end
	unwinding             bool  // Close has given up on it, so every wait panics
	budgetSpent           uint8 // waits since it last suspended
	panics                uint8 // how many were raised to unwind it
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
	code() traceback.Code // of the user's function, for reports
	finish(error)
}

// Current returns the running task, or nil in a callback.
func (l *Loop) Current() *Task {
	l.mustBeOnLoop()
	return l.tasks.current
}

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
	if l.addTask(t, body, g) {
		l.enqueue(runnable{task: t})
	}
}

// addTask is start without the queueing. It reports false if it is too late for t, which has then ended.
func (l *Loop) addTask(t *Task, body taskBody, g *Group) bool {
	l.mustBeOnLoop()
	t.loop, t.body, t.group, t.scope, t.root.task = l, body, g, &t.root, t
	if l.closer.expired() {
		t.state = taskEnded
		body.finish(errNotStarted)
		return false
	}
	if g != nil {
		t.root.cancelled = g.scope.cancelled
		g.children.Push(&t.node, t)
	} else {
		t.root.cancelled = l.closer.begun()
		l.tasks.top.Push(&t.node, t)
	}
	l.tasks.total.Add(1)
	return true
}

// resume runs t until it suspends or ends.
func (l *Loop) resume(t *Task) {
	caller, goesOn := l.tasks.current, l.goesOn
	l.goesOn = nil
	if co := l.enterTask(t); co != nil {
		co.next()
	}
	l.tasks.current, l.goesOn = caller, goesOn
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
	t.co.chosen, t.timeoutBeganMidBudget = nil, false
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
			err = NewPanicError(value)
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

// Go starts fn as a task, which first runs in the next ready phase and is in
// nobody's scope. A failure or panic that nobody is waiting for when it happens
// goes to the error handler. On a closed loop the future's error matches ErrClosed.
//
// The task runs even if it is cancelled before that. Somebody is waiting if the future has an OnDone
// callback, or a task is in Await, WaitFor or a Select and goes on to take the result. A runtime.Goexit in a
// task, as by a test's Fatal, ends the goroutine that called Run; Close still works afterwards.
func (l *Loop) Go(fn func(*Task) error) *Future[struct{}] {
	misuse.MustHaveFunc("loop: Go", fn != nil)
	g := l.newGoTask(fn)
	l.start(&g.task, g, nil)
	return &g.Future
}

// Spawn is Go for a task with a result. Its error stays in the future until
// somebody asks; only a panic that nobody is waiting for is reported. If nobody ever
// asks, a failure is logged with package slog, by the time the loop has closed.
func Spawn[T any](l *Loop, fn func(*Task) (T, error)) *Future[T] {
	return spawn(l, fn, nil)
}

// A task and its future share one allocation.

type goTask struct {
	Future[struct{}]
	task Task
	fn   func(*Task) error
}

func (l *Loop) newGoTask(fn func(*Task) error) *goTask {
	g := &goTask{fn: fn}
	g.loop, g.source = l, &g.task.root
	return g
}

func (g *goTask) run(t *Task) error { return g.fn(t) }

func (g *goTask) code() traceback.Code { return traceback.CodeOf(g.fn) }

func (g *goTask) finish(err error) {
	fn := g.fn
	g.fn = nil
	if err == nil || g.task.root.isCancellation(err) || g.noteIfLost(err, traceback.CodeOf(fn)) {
		g.settle(err)
	} else {
		g.settleOrReport(err)
	}
}

type valueTask[T any] struct {
	Future[T]
	task Task
	fn   func(*Task) (T, error)
}

func spawn[T any](l *Loop, fn func(*Task) (T, error), g *Group) *Future[T] {
	misuse.MustHaveFunc("loop: Spawn", fn != nil)
	v := &valueTask[T]{fn: fn}
	v.loop, v.source = l, &v.task.root
	l.start(&v.task, v, g)
	return &v.Future
}

func (v *valueTask[T]) run(t *Task) (err error) {
	v.value, err = v.fn(t)
	return err
}

func (v *valueTask[T]) code() traceback.Code { return traceback.CodeOf(v.fn) }

func (v *valueTask[T]) finish(err error) {
	fn := v.fn
	v.fn = nil
	if err == nil || v.task.root.isCancellation(err) || v.noteIfLost(err, traceback.CodeOf(fn)) {
		v.settle(err)
	} else {
		v.settleFailure(err, traceback.CodeOf(fn))
	}
}

// The scheduler holds the loop's tasks.
type scheduler struct {
	current  *Task
	top      container.List[*Task] // those in no group
	yielded  container.Queue[*Task]
	settling container.List[Waker]
	total    atomic.Int64
	pool     coroutinePool
	scopes   container.FreeList[*timedScope]
	names    taskNames

	wakeups    uint64 // of parked tasks and of futures' callbacks, since the loop was made
	overBudget int    // how many of the yielded tasks are at the start of a wait
}

// count returns the number of tasks. Any goroutine may call it.
func (s *scheduler) count() int { return int(s.total.Load()) }

func (s *scheduler) cancelAll() {
	for t := range s.top.All() {
		t.root.cancel()
	}
}

// taskNames holds the names apart from the tasks, so that any goroutine can read them for a dump.
type taskNames struct {
	mu     sync.Mutex
	byTask map[*Task]string
}

func (n *taskNames) set(t *Task, name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byTask == nil {
		n.byTask = map[*Task]string{}
	}
	n.byTask[t] = name
}

func (n *taskNames) remove(t *Task) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byTask, t)
}

// get returns "" for a task with no name.
func (n *taskNames) get(t *Task) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.byTask[t]
}

func (n *taskNames) all() map[*Task]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.byTask)
}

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

	userCode traceback.Code // for stall reports, if the task's own function only wraps the user's
}

// A coroutinePool keeps idle coroutines until the Run call ends. The next call may
// come on a locked thread, and resuming an older coroutine from there is a fatal error.
type coroutinePool struct {
	idle container.FreeList[*coroutine]
}

func (p *coroutinePool) get(l *Loop) *coroutine {
	if co, ok := p.idle.Get(); ok {
		return co
	}
	co := new(coroutine)
	co.timer = l.taskTimer(func() { co.task.Waker().Wake() })
	co.next, co.stop = iter.Pull(func(yield func(struct{}) bool) {
		co.yield = yield
		for {
			taskFrame(l, co.task)
			if !p.idle.Put(co, maxSpares) || !yield(struct{}{}) {
				return
			}
		}
	})
	return co
}

func (p *coroutinePool) drain() { p.idle.Drain(func(co *coroutine) { co.stop() }) }
