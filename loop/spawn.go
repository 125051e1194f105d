package loop

// Go starts fn as a task, which first runs in the next ready phase and is in
// nobody's scope. A failure or panic that nobody is waiting for when it happens
// goes to the error handler. On a closed loop the future's error matches ErrClosed.
func (l *Loop) Go(fn func(*Task) error) *Future[struct{}] {
	mustHaveFunc("Go", fn != nil)
	g := l.newGoTask(fn)
	l.start(&g.task, g, nil)
	return &g.Future
}

// Spawn is Go for a task with a result. Its error stays in the future until
// somebody asks; only a panic that nobody is waiting for is reported.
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

func (g *goTask) code() uintptr { return codeOf(g.fn) }

func (g *goTask) finish(err error) {
	g.fn = nil
	if err == nil || g.task.root.isCancellation(err) {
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
	mustHaveFunc("Spawn", fn != nil)
	v := &valueTask[T]{fn: fn}
	v.loop, v.source = l, &v.task.root
	l.start(&v.task, v, g)
	return &v.Future
}

func (v *valueTask[T]) run(t *Task) (err error) {
	v.value, err = v.fn(t)
	return err
}

func (v *valueTask[T]) code() uintptr { return codeOf(v.fn) }

func (v *valueTask[T]) finish(err error) {
	v.fn = nil
	v.settleResult(err)
}
