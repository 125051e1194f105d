package loop

import "context"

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
