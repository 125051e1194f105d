package loop

import (
	"cmp"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/traceback"
)

const (
	// traceCost is about how long runtime.Stack stops the process for each goroutine.
	traceCost = 20 * time.Microsecond
	// minTraceBudget is the stop that is worth a stack, however short the stalls that are reported.
	minTraceBudget = 20 * time.Millisecond
)

// A watchdog notices a step that runs too long. Its methods do nothing on nil.
type watchdog struct {
	beat       atomic.Uint64        // changes with each step; odd while one runs
	task       atomic.Pointer[Task] // of the step; nil for a callback
	code       atomic.Uintptr       // of the step's function
	quit, done chan struct{}
}

func startWatchdog(l *Loop, after time.Duration, handler func(stack []byte)) *watchdog {
	w := &watchdog{quit: make(chan struct{}), done: make(chan struct{})}
	report := func(beat uint64) {
		if text := w.describe(l, beat, max(after/2, minTraceBudget)); text != nil {
			handler(text)
		}
	}
	go func() {
		defer close(w.done)
		w.watch(after, report)
	}()
	return w
}

// describe returns the stack of the step that has the given beat, if that can be had
// within budget, and otherwise its name. It returns nil if the step has already ended.
func (w *watchdog) describe(l *Loop, beat uint64, budget time.Duration) []byte {
	culprit := "callback"
	if t := w.task.Load(); t != nil {
		culprit = "task"
		if name := l.tasks.names.get(t); name != "" {
			culprit = fmt.Sprintf("task %q", name)
		}
	}
	code := traceback.Code(w.code.Load())
	if w.beat.Load() != beat {
		return nil
	}
	goroutines := runtime.NumGoroutine()
	reason := fmt.Sprintf("tracing %d goroutines would take too long", goroutines)
	if time.Duration(goroutines)*traceCost <= budget {
		if stack := l.activeStack(); w.beat.Load() == beat {
			return stack
		}
		reason = "the stall ended first"
	}
	return fmt.Appendf(nil, "%s %s stalled the loop; there is no stack, as %s\n", culprit, code, reason)
}

// watch samples the beat, so the loop reads no clock for it. A stall is
// reported when it has lasted between one and one and a half times after.
func (w *watchdog) watch(after time.Duration, report func(beat uint64)) {
	ticker := time.NewTicker(max(after/4, time.Millisecond))
	defer ticker.Stop()
	var last, reported uint64
	var since time.Time
	for {
		select {
		case <-w.quit:
			return
		case <-ticker.C:
		}
		if beat := w.beat.Load(); beat != last {
			last, since = beat, time.Now()
		} else if beat&1 == 1 && beat != reported && time.Since(since) >= after {
			reported = beat
			report(beat)
		}
	}
}

// step notes that a callback begins. The argument is a function of any type.
func (w *watchdog) step(fn any) {
	if w != nil {
		w.begin(nil, fn)
	}
}

// stepTask notes that a task resumes.
func (w *watchdog) stepTask(t *Task) {
	if w != nil {
		w.begin(t, nil)
	}
}

// rename has a report name fn in place of the running callback, or of t's function if t is not nil.
func (w *watchdog) rename(t *Task, fn any) {
	if w == nil {
		return
	}
	code := traceback.CodeOf(fn)
	if t != nil {
		t.co.userCode = code
	}
	w.code.Store(uintptr(code))
}

// begin moves the beat first, so that describe cannot take this step's name for the last one's.
func (w *watchdog) begin(t *Task, fn any) {
	w.beat.Store(nextOdd(w.beat.Load()))
	w.task.Store(t)
	if t != nil {
		w.code.Store(uintptr(cmp.Or(t.co.userCode, t.body.code())))
	} else {
		w.code.Store(uintptr(traceback.CodeOf(fn)))
	}
}

func nextOdd(n uint64) uint64 { return (n + 1) | 1 }

// rest notes that no step is running.
func (w *watchdog) rest() {
	if w != nil {
		w.end()
	}
}

// end is apart from rest so that a loop without a watchdog makes no call.
func (w *watchdog) end() {
	w.beat.Store(nextOdd(w.beat.Load()) + 1)
	w.task.Store(nil)
}

func (w *watchdog) stop() {
	if w != nil {
		close(w.quit)
		<-w.done
	}
}
