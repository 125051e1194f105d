package loop

import "github.com/tickloop/tickloop/internal/container"

// A Group is a set of tasks that end before the call that made it returns.
type Group struct {
	scope    scope
	children container.List[*Task]
	failures []error
	joining  bool
	ended    bool
}

// Group runs body on t, and returns when body and all the tasks started in the
// group have. The first failure among them cancels the rest, and the failures
// come back joined, without the cancellations. With no failure it returns
// context.Canceled if it was cancelled from outside, and else nil.
//
// If body panics, the children are cancelled and awaited before the panic goes on.
func (t *Task) Group(body func(g *Group) error) (err error) {
	t.mustBeRunning()
	g := new(Group)
	t.enter(&g.scope, false)
	g.scope.group = g
	returned := false
	defer func() {
		if !returned {
			g.Cancel()
		}
		g.join()
		g.scope.exit()
		err = join(g.failures...)
		if !returned {
			t.loop.reportFailure(err)
		} else if err == nil && t.scope.cancelled {
			err = t.cancelError()
		}
	}()
	g.record(&g.scope, body(g))
	if g.children.Len() == 0 { // the join will not suspend
		t.spendBudget()
	}
	returned = true
	return nil
}

// Go starts fn as a child of the group. It panics if the group has ended.
func (g *Group) Go(fn func(*Task) error) {
	mustHaveFunc("Group.Go", fn != nil)
	child := &groupTask{fn: fn}
	g.loop().start(&child.task, child, g)
}

// SpawnIn starts fn as a child of g. Its error goes to the future, and does not
// fail the group. It panics if the group has ended.
func SpawnIn[T any](g *Group, fn func(*Task) (T, error)) *Future[T] {
	return spawn(g.loop(), fn, g)
}

// Cancel cancels the group's body and children. That is no failure.
func (g *Group) Cancel() {
	if !g.ended {
		g.scope.cancel()
	}
}

func (g *Group) loop() *Loop {
	if g.ended {
		panic("loop: task started in a Group that has ended")
	}
	return g.scope.task.loop
}

// record takes the result of the code that ran in s.
func (g *Group) record(s *scope, err error) {
	if err != nil && !s.isCancellation(err) {
		g.failures = append(g.failures, err)
		g.Cancel()
	}
}

// join waits for the children. No cancellation cuts it short.
func (g *Group) join() {
	t := g.scope.task
	for g.joining = true; g.children.Len() > 0; {
		if t.loop.closer.expired() {
			unwindAll(&g.children)
		} else {
			t.suspend(taskParked)
		}
	}
	g.ended = true
}

func (g *Group) childEnded() {
	if g.joining && g.children.Len() == 0 {
		g.scope.task.unpark()
	}
}

type groupTask struct {
	task Task
	fn   func(*Task) error
}

func (c *groupTask) run(t *Task) error { return c.fn(t) }
func (c *groupTask) code() uintptr     { return codeOf(c.fn) }
func (c *groupTask) finish(err error)  { c.task.group.record(&c.task.root, err) }
