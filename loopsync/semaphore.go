package loopsync

import (
	"fmt"

	"github.com/tickloop/tickloop/loop"
)

// A Semaphore is a count of permits.
type Semaphore struct {
	permits int
	waiters waitQueue[struct{}]
}

// NewSemaphore returns a Semaphore with n permits. It panics if n is negative.
func NewSemaphore(n int) *Semaphore {
	if n < 0 {
		panic(fmt.Sprintf("loopsync: NewSemaphore: negative count %d", n))
	}
	return &Semaphore{permits: n}
}

// Acquire waits for a permit. If it returns an error it holds none.
func (s *Semaphore) Acquire(t *loop.Task) error {
	if err := t.CheckpointFor(nil); err != nil || s.TryAcquire() {
		return err
	}
	return s.waiters.wait(t)
}

// TryAcquire takes a permit if one is free. It never overtakes a waiting task.
func (s *Semaphore) TryAcquire() bool {
	if s.permits == 0 {
		return false
	}
	s.permits--
	return true
}

// Release adds a permit, which goes straight to the task that has waited longest.
func (s *Semaphore) Release() {
	if s.waiters.empty() {
		s.permits++
	} else {
		s.waiters.complete(struct{}{}, nil)
	}
}
