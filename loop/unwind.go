package loop

import (
	"fmt"
	"runtime/debug"

	"github.com/tickloop/tickloop/internal/container"
)

const (
	// maxFailedWaits is how many waits may return the same cancellation during Close before the task is unwound.
	maxFailedWaits = 1024
	// maxUnwindPanics is how often a task may recover from being unwound before it is abandoned.
	maxUnwindPanics = 128
)

// unwindSignal is the private panic with which Close ends a task.
type unwindSignal struct{}

func (unwindSignal) String() string { return errUnwound.Error() }

// unwind ends t now.
func (t *Task) unwind() {
	t.unwinding = true
	t.root.cancel()
	t.loop.resume(t)
}

// unwindAll ends the tasks now, even if one of them calls Goexit.
func unwindAll(tasks *container.List[*Task]) {
	defer func() {
		if tasks.Len() > 0 {
			unwindAll(tasks)
		}
	}()
	for tasks.Len() > 0 {
		tasks.Front().Value.unwind()
	}
}

// countCancelledWait charges a failed wait to the scope where the cancellation began,
// so that timeouts which expire inside a Shield do not add up.
func (t *Task) countCancelledWait() {
	s := t.scope
	for s.outer != nil && s.outer.cancelled {
		s = s.outer
	}
	if s.failedWaits++; s.failedWaits == maxFailedWaits {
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
	l.closer.record(fmt.Errorf("loop: Close left a goroutine: a task keeps recovering from being unwound\n%s", debug.Stack()))
	for s := t.scope; s != nil; s = s.outer { // its deferred joins will never run
		if s.group != nil {
			unwindAll(&s.group.children)
		}
	}
	t.end(errUnwound)
	co.yield(struct{}{}) // never resumed
}
