package loopsync

import (
	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// An Event is a flag that tasks can wait for. The zero value is clear.
type Event struct {
	set       bool
	waiters   waitQueue[struct{}]
	selectors container.Waiters[loop.Waker]
}

// Set sets the flag, and ends every Wait in progress even if Clear follows at once.
func (e *Event) Set() {
	e.set = true
	for !e.waiters.empty() {
		e.waiters.complete(struct{}{}, nil)
	}
	e.selectors.WakeAll()
}

// Clear clears the flag.
func (e *Event) Clear() { e.set = false }

// Wait waits until the flag is set.
func (e *Event) Wait(t *loop.Task) error {
	if err := t.CheckpointFor(e); err != nil || e.set {
		return err
	}
	return e.waiters.wait(t)
}

// Ready reports whether the flag is set. A nil Event is never ready.
func (e *Event) Ready() bool { return e != nil && e.set }

// Subscribe implements loop.Awaitable.
func (e *Event) Subscribe(w loop.Waker) {
	if e != nil {
		e.selectors.Add(w)
	}
}

// Unsubscribe implements loop.Awaitable.
func (e *Event) Unsubscribe(w loop.Waker) {
	if e != nil {
		e.selectors.Remove(w)
	}
}
