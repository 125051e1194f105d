package loop

import (
	"fmt"
	"runtime/debug"
)

const (
	// maxRefusals is how many waits one cancellation may fail during Close before the task is unwound.
	maxRefusals = 1024
	// maxUnwindPanics is how often a task may recover from being unwound before it is abandoned.
	maxUnwindPanics = 128
)

// unwindSignal is the private panic with which Close ends a task.
type unwindSignal struct{}

func (unwindSignal) String() string { return errUnwound.Error() }

// unwind ends t now.
func (l *Loop) unwind(t *Task) {
	t.unwinding = true
	t.root.cancel()
	l.resume(t)
}

// unwindChildren ends g's children now, even if one of them calls Goexit.
func (g *Group) unwindChildren() {
	defer func() {
		if g.children.Len() > 0 {
			g.unwindChildren()
		}
	}()
	for g.children.Len() > 0 {
		g.scope.task.loop.unwind(g.children.Front().Value)
	}
}

// countRefusal charges a failed wait to the scope where the cancellation began,
// so that timeouts which expire inside a Shield do not add up.
func (t *Task) countRefusal() {
	s := t.scope
	for s.outer != nil && s.outer.cancelled {
		s = s.outer
	}
	if s.refusals++; s.refusals == maxRefusals {
		t.unwinding = true
		t.raiseUnwind()
	}
}

func (t *Task) checkUnwinding() {
	if t.unwinding {
		t.raiseUnwind()
	}
}

// raiseUnwind does not return.
func (t *Task) raiseUnwind() {
	if t.panics++; t.panics <= maxUnwindPanics {
		panic(unwindSignal{})
	}
	l, co := t.loop, t.co
	l.closer.errs = append(l.closer.errs,
		fmt.Errorf("loop: Close left a goroutine: a task keeps recovering from being unwound\n%s", debug.Stack()))
	for s := t.scope; s != nil; s = s.outer { // its deferred joins will never run
		if s.group != nil {
			s.group.unwindChildren()
		}
	}
	t.end(errUnwound)
	co.yield(struct{}{}) // never resumed
}
