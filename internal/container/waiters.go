package container

// A Waker is what Waiters holds. Its zero value is never added.
type Waker interface {
	comparable
	Wake()
}

// Waiters is an ordered set of wakers. Adding and removing take constant time,
// amortized, and a lone waiter costs no allocation.
type Waiters[W Waker] struct {
	first W // older than all in rest
	rest  *orderedSet[W]
}

type orderedSet[W Waker] struct {
	order []W // a zero value marks a removal
	head  int // all before it are removed
	index map[W]int
}

// Empty reports whether nobody is waiting.
func (s *Waiters[W]) Empty() bool {
	var none W
	return s.first == none && (s.rest == nil || len(s.rest.index) == 0)
}

// Add puts w last, unless it is there already.
func (s *Waiters[W]) Add(w W) {
	if s.Empty() {
		s.first = w
		return
	}
	if s.rest == nil {
		s.rest = &orderedSet[W]{index: map[W]int{}}
	}
	if _, there := s.rest.index[w]; !there && w != s.first {
		s.rest.index[w] = len(s.rest.order)
		s.rest.order = append(s.rest.order, w)
	}
}

// Remove takes w out, and reports whether it was there. One that has been woken is not.
func (s *Waiters[W]) Remove(w W) bool {
	var none W
	if s.first == w {
		s.first = none
		return w != none
	}
	return s.rest != nil && s.rest.remove(w)
}

// First returns the oldest waiter, or the zero value if there is none.
func (s *Waiters[W]) First() W {
	var none W
	if s.first != none || s.Empty() {
		return s.first
	}
	return s.rest.oldest()
}

// WakeFirst wakes and removes the oldest waiter, and reports whether there was one.
func (s *Waiters[W]) WakeFirst() bool {
	if s.Empty() {
		return false
	}
	w := s.First()
	s.Remove(w)
	w.Wake()
	return true
}

// WakeAll wakes everyone, oldest first, and empties the set.
func (s *Waiters[W]) WakeAll() {
	var none W
	if w := s.first; w != none {
		s.first = none
		w.Wake()
	}
	if s.rest == nil {
		return
	}
	for _, w := range s.rest.order {
		if w != none {
			delete(s.rest.index, w)
			w.Wake()
		}
	}
	clear(s.rest.order)
	s.rest.order, s.rest.head = s.rest.order[:0], 0
}

// oldest returns the first waiter, which must exist.
func (s *orderedSet[W]) oldest() W {
	var none W
	for s.order[s.head] == none {
		s.head++
	}
	return s.order[s.head]
}

func (s *orderedSet[W]) remove(w W) bool {
	i, there := s.index[w]
	if !there {
		return false
	}
	var none W
	delete(s.index, w)
	s.order[i] = none
	if len(s.order) > 2*len(s.index) {
		s.compact()
	}
	return true
}

func (s *orderedSet[W]) compact() {
	var none W
	kept := s.order[:0]
	for _, w := range s.order {
		if w != none {
			s.index[w] = len(kept)
			kept = append(kept, w)
		}
	}
	clear(s.order[len(kept):])
	s.order, s.head = kept, 0
}
