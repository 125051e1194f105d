package loop

import (
	"fmt"
	"runtime/debug"
)

const (
	// maxRefusals is how many of its waits may fail during Close before a task is unwound.
	maxRefusals = 1024
	// maxUnwindPanics is how often a task may recover from being unwound before it is abandoned.
	maxUnwindPanics = 128
)

// unwindSignal is the private panic with which Close ends a task.
type unwindSignal struct{}

func (unwindSignal) String() string { return errUnwound.Error() }

// unwind ends t now.
func (l *Loop) unwind(t *Task) {
	t.unwinding, t.refused = true, 0
	t.root.cancel()
	l.resume(t)
}

func (t *Task) countRefusal() {
	if t.refused++; t.refused == maxRefusals {
		t.unwinding, t.refused = true, 0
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
	if t.refused++; t.refused <= maxUnwindPanics {
		panic(unwindSignal{})
	}
	l, co := t.loop, t.co
	l.closer.errs = append(l.closer.errs,
		fmt.Errorf("loop: Close left a goroutine: a task keeps recovering from being unwound\n%s", debug.Stack()))
	for s := t.scope; s != nil; s = s.outer { // its deferred joins will never run
		for s.group != nil && s.group.children.Len() > 0 {
			l.unwind(s.group.children.Front().Value)
		}
	}
	t.end(errUnwound)
	co.yield(struct{}{}) // never resumed
}
