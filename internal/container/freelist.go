package container

// A FreeList keeps values for reuse, and hands out the newest first.
type FreeList[T any] struct{ spares []T }

// Len returns the number of values kept.
func (f *FreeList[T]) Len() int { return len(f.spares) }

// Get removes and returns a value, or reports that there is none.
func (f *FreeList[T]) Get() (v T, ok bool) {
	last := len(f.spares) - 1
	if last < 0 {
		return v, false
	}
	v, f.spares[last] = f.spares[last], v
	f.spares = f.spares[:last]
	return v, true
}

// Put keeps v unless limit values are kept already, and reports whether it did.
func (f *FreeList[T]) Put(v T, limit int) bool {
	if len(f.spares) >= limit {
		return false
	}
	f.spares = append(f.spares, v)
	return true
}

// Drain removes every value, and passes it to discard.
func (f *FreeList[T]) Drain(discard func(T)) {
	for v, ok := f.Get(); ok; v, ok = f.Get() {
		discard(v)
	}
}
