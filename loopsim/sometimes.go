package loopsim

import (
	"maps"
	"slices"
	"sync"
)

// Sometimes checks that a test reaches a situation at all, such as a change of leader
// or the recovery of a torn log. [Explore] fails if happened was false at every call
// with this what, in every seed: a test that never gets there proves nothing about it.
//
// It is judged only when Explore runs its whole range, so not under TICKLOOP_SEEDS,
// nor when the -run flag picks seeds. Any goroutine may call it.
func (w *World) Sometimes(what string, happened bool) { w.situations.note(what, happened) }

// situations records which of those given to Sometimes have happened.
type situations struct {
	mu       sync.Mutex
	happened map[string]bool
}

func (s *situations) note(what string, happened bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.happened == nil {
		s.happened = map[string]bool{}
	}
	s.happened[what] = s.happened[what] || happened
}

func (s *situations) addTo(total *situations) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for what, happened := range s.happened {
		total.note(what, happened)
	}
}

// missed returns, in order, those that have never happened.
func (s *situations) missed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.happened)), func(what string) bool { return s.happened[what] })
}
