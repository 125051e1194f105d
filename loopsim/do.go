package loopsim

import (
	"runtime"
	"strings"

	"github.com/tickloop/tickloop/internal/realtime"
)

// Do must not wait if the world is waiting for its caller. The world's state cannot
// tell that, as other goroutines also call Do while a step is in progress, and Go
// has no goroutine identity. So Do looks for these functions on its own stack.
const (
	inTask = "/loop.taskFrame"
	inRun  = "/loopsim.(*World).Run" // a callback, a helper job or an invariant
	inDo   = "/loopsim.(*bubblePacer).do"
)

// Do runs fn between two steps of the world, at the present instant, and returns
// when fn has. There fn may call the world's methods. Do is for goroutines in the
// world's Bubble. Tasks, callbacks and invariants can call those methods directly,
// and the world waits for them, so Do panics if one of them calls it.
func (w *World) Do(fn func()) {
	mustHaveFunc("Do", fn != nil)
	p, ok := w.pacer.(*bubblePacer)
	if !ok || !realtime.InBubble() {
		misuse("Do", "it is for goroutines inside World.Bubble")
	}
	switch innermostCaller(inTask, inRun, inDo) {
	case "":
		p.do(fn)
	case inDo:
		fn()
	default:
		misuse("Do", "called from a task, a callback or an invariant, which the world is waiting for; call the world's methods directly there")
	}
}

// innermostCaller returns the first of the function names' endings that is on the calling goroutine's stack, or "".
func innermostCaller(endings ...string) string {
	pcs := make([]uintptr, 64)
	n := runtime.Callers(0, pcs)
	for ; n == len(pcs); n = runtime.Callers(0, pcs) {
		pcs = make([]uintptr, 4*len(pcs))
	}
	for frames, more := runtime.CallersFrames(pcs[:n]), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		for _, ending := range endings {
			if strings.HasSuffix(frame.Function, ending) {
				return ending
			}
		}
	}
	return ""
}
