package container

// A Waker is what Waiters holds. Its zero value is never added.
type Waker interface {
	comparable
	Wake()
}

// Waiters is an ordered set of wakers. Adding and removing are O(1), and a
// lone waiter costs no allocation.
type Waiters[W Waker] struct {
	first W // older than all in rest
	rest  *crowd[W]
}

type crowd[W Waker] struct {
	order []W // a zero value marks a removal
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
		s.rest = &crowd[W]{index: map[W]int{}}
	}
	if _, there := s.rest.index[w]; !there && w != s.first {
		s.rest.index[w] = len(s.rest.order)
		s.rest.order = append(s.rest.order, w)
	}
}

// Remove takes w out, if it is there.
func (s *Waiters[W]) Remove(w W) {
	var none W
	if s.first == w {
		s.first = none
	} else if s.rest != nil {
		s.rest.remove(w)
	}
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
	s.rest.order = s.rest.order[:0]
}

func (c *crowd[W]) remove(w W) {
	i, there := c.index[w]
	if !there {
		return
	}
	var none W
	delete(c.index, w)
	c.order[i] = none
	if len(c.order) <= 2*len(c.index) {
		return
	}
	kept := c.order[:0]
	for _, w := range c.order {
		if w != none {
			c.index[w] = len(kept)
			kept = append(kept, w)
		}
	}
	clear(c.order[len(kept):])
	c.order = kept
}
