package container

import "iter"

// A Node is a place in a List. Embedding one in its Value saves an allocation.
type Node[T any] struct {
	prev, next *Node[T]
	Value      T
}

// A List keeps nodes in the order they were added, and removes any in O(1).
type List[T any] struct {
	front, back *Node[T]
	n           int
}

// Len returns the number of nodes.
func (l *List[T]) Len() int { return l.n }

// Front returns the oldest node, or nil.
func (l *List[T]) Front() *Node[T] { return l.front }

// Add appends v in a new node.
func (l *List[T]) Add(v T) *Node[T] {
	n := new(Node[T])
	l.Push(n, v)
	return n
}

// Push appends v in n, which must be in no list.
func (l *List[T]) Push(n *Node[T], v T) {
	n.prev, n.Value = l.back, v
	if l.back == nil {
		l.front = n
	} else {
		l.back.next = n
	}
	l.back = n
	l.n++
}

// Remove takes n out and reports whether it was there. It must be in no other list.
func (l *List[T]) Remove(n *Node[T]) bool {
	switch {
	case n.prev != nil:
		n.prev.next = n.next
	case l.front == n:
		l.front = n.next
	default:
		return false
	}
	if n.next == nil {
		l.back = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.prev, n.next = nil, nil
	l.n--
	return true
}

// Nodes yields the nodes, oldest first. The caller may remove the one it is visiting, but no other.
func (l *List[T]) Nodes() iter.Seq[*Node[T]] {
	return func(yield func(*Node[T]) bool) {
		for n := l.front; n != nil; {
			next := n.next
			if !yield(n) {
				return
			}
			n = next
		}
	}
}

// All yields the values of Nodes.
func (l *List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for n := range l.Nodes() {
			if !yield(n.Value) {
				return
			}
		}
	}
}
