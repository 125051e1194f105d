package loop

import (
	"context"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/traceback"
)

// A scope is a stretch of one task that can be cancelled. A task's scopes nest,
// and the children of a group hang below the group's scope.
type scope struct {
	task         *Task
	outer, inner *scope
	group        *Group // if this is a group's scope
	context      *scopeContext
	cancelled    bool // directly or through an outer scope; it stays set
	shielded     bool
	failedWaits  uint16 // waits that have returned this cancellation during Close
}

type scopeContext struct {
	context.Context
	cancel context.CancelFunc
}

// enter makes s the task's innermost scope.
func (t *Task) enter(s *scope, shielded bool) {
	*s = scope{task: t, outer: t.scope, shielded: shielded, cancelled: t.scope.cancelled && !shielded}
	t.scope.inner, t.scope = s, s
}

func (s *scope) exit() {
	s.endContext()
	s.task.scope, s.outer.inner = s.outer, nil
}

// cancel marks s and all that is inside it, up to any shield, and wakes the tasks waiting there.
func (s *scope) cancel() {
	if s.cancelled {
		return
	}
	s.cancelled = true
	s.endContext()
	if s.group != nil {
		for child := range s.group.children.All() {
			child.root.cancel()
		}
	}
	if s.inner == nil {
		s.task.unpark()
	} else if !s.inner.shielded {
		s.inner.cancel()
	}
}

func (s *scope) endContext() {
	if s.context != nil {
		s.context.cancel()
	}
}

func (s *scope) isCancellation(err error) bool {
	return err != nil && s.cancelled && everyLeaf(err, isCanceled)
}

// IsCancellation reports whether err is only the result of t's own cancellation:
// t's innermost scope is cancelled, and every leaf of err is context.Canceled.
// Any other error is a failure.
func (t *Task) IsCancellation(err error) bool { return t.scope.isCancellation(err) }

// Context returns a context that ends when t's innermost scope is cancelled or
// left. It has the values of the context given to RunTask or Run, and no
// deadline, since the loop's clock may not be the real one.
func (t *Task) Context() context.Context {
	s := t.scope
	if s.context == nil {
		ctx, cancel := context.WithCancel(t.loop.values)
		s.context = &scopeContext{ctx, cancel}
		if s.cancelled || t.state == taskEnded {
			cancel()
		}
	}
	return s.context.Context
}

// Shield runs body with outer cancellation hidden, for clean-up that must wait.
// Put a Timeout inside it. The cancellation shows again when body returns.
func (t *Task) Shield(body func() error) error {
	s := t.enterTimed(true)
	defer s.exit()
	return body()
}

// A timedScope is a reusable scope with a timer that cancels it.
type timedScope struct {
	scope
	timer Timer
}

func (t *Task) enterTimed(shielded bool) *timedScope {
	t.mustBeRunning()
	s, ok := t.loop.tasks.scopes.Get()
	if !ok {
		s = new(timedScope)
		s.timer = t.loop.taskTimer(s.cancel)
	}
	t.enter(&s.scope, shielded)
	return s
}

func (s *timedScope) exit() {
	spare := &s.task.loop.tasks.scopes
	s.timer.Cancel()
	s.scope.exit()
	s.scope = scope{}
	spare.Put(s, maxSpares)
}

// Timeout runs body on t, in a scope that is cancelled after d. It returns what
// body returns, except that a cancellation caused by this deadline alone becomes
// ErrElapsed. Only waits are interrupted, and only once the timer has fired, so
// work that is ready succeeds even under Timeout(0).
//
// Of two nested timeouts that have both fired, the outer one reports it.
func (t *Task) Timeout(d time.Duration, body func() error) error {
	return t.timeout(t.loop.clock.after(d), d, body)
}

// TimeoutAt is Timeout with a deadline on the loop's clock.
func (t *Task) TimeoutAt(when time.Time, body func() error) error {
	return t.timeout(t.loop.deadlineAt(when), 0, body)
}

func (t *Task) timeout(deadline instant, delay time.Duration, body func() error) error {
	s := t.enterTimed(false)
	defer s.exit()
	s.timer.setDelay(delay)
	s.timer.arm(deadline)
	t.timeoutBeganMidBudget = t.timeoutBeganMidBudget || t.budgetSpent > 0
	err := body()
	if s.isCancellation(err) && !s.outer.cancelled {
		return ErrElapsed
	}
	return err
}

// WaitFor awaits f for up to d. If the time runs out or t is cancelled, it cancels
// f and waits for it to settle. It then returns f's result, unless that is the
// cancellation: then the error is ErrElapsed or context.Canceled.
func WaitFor[T any](t *Task, d time.Duration, f *Future[T]) (value T, err error) {
	t.mustNotAwaitItself(f)
	err = t.Timeout(d, func() error {
		if t.await(f) != nil {
			f.Cancel()
			_ = t.Shield(func() error { return t.await(f) }) // nothing can cancel this wait
		}
		value, err = f.take()
		return err
	})
	return value, err
}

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
// Their failures then go to the error handler.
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
	misuse.MustHaveFunc("loop: Group.Go", fn != nil)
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
		g.scope.task.loop.mustBeOnLoop()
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

func (c *groupTask) run(t *Task) error    { return c.fn(t) }
func (c *groupTask) code() traceback.Code { return traceback.CodeOf(c.fn) }
func (c *groupTask) finish(err error)     { c.task.group.record(&c.task.root, err) }
