package traceback

import (
	"runtime"
	"strings"
)

const markFrame = "/traceback.Mark("

// Mark calls fn under a frame that shows tag, so that HasMark can tell the goroutine from others.
//
//go:noinline
func Mark(tag uintptr, fn func()) {
	fn()
	runtime.KeepAlive(tag) // so that the argument is stored where a traceback reads it
}

// HasMark reports whether g is inside a call of Mark with the given tag.
func (g Goroutine) HasMark(tag uintptr) bool {
	for line := range strings.Lines(string(g)) {
		if _, args, ok := strings.Cut(line, markFrame); ok && firstAddress(args) == tag {
			return true
		}
	}
	return false
}
