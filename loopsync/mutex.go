package loopsync

import "github.com/tickloop/tickloop/loop"

// A Mutex keeps other tasks out of a section that waits. Code that does not
// wait needs none. The zero value is unlocked.
type Mutex struct {
	locked  bool
	waiters waitQueue[struct{}]
}

// Lock waits for the lock. If it returns an error it does not hold it.
func (m *Mutex) Lock(t *loop.Task) error {
	err := t.CheckpointFor(nil)
	switch {
	case err != nil:
	case m.locked:
		err = m.waiters.wait(t)
	default:
		m.locked = true
	}
	return err
}

// Unlock passes the lock to the task that has waited longest. It panics if m is not locked.
func (m *Mutex) Unlock() {
	switch {
	case !m.locked:
		panic("loopsync: Unlock of an unlocked Mutex")
	case m.waiters.empty():
		m.locked = false
	default:
		m.waiters.complete(struct{}{}, nil)
	}
}
