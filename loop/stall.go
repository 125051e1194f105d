package loop

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/traceback"
)

const (
	// traceCost is about how long runtime.Stack stops the process for each goroutine.
	traceCost = 20 * time.Microsecond
	// minTraceBudget is the stop that is worth a stack, however short the stalls that are reported.
	minTraceBudget = 20 * time.Millisecond
	// checksPerStall is how often the watchdog looks at a busy loop in the time that makes a stall.
	checksPerStall = 8
)

// defaultStallAfter is how long a step may run before a loop with no stall handler logs it. Tests shorten it.
var defaultStallAfter = 10 * time.Second

// A watchdog notices a step that runs too long. It checks from a timer of package time,
// which a step starts and which stops once it finds the loop idle. The zero value does nothing.
//
// For a stall handler every step is noted, so that a report can name it. By default only
// the first step after each check is, and the others cost one load.
type watchdog struct {
	noteNext atomic.Bool // the next step must call begin
	noteAll  bool

	beat atomic.Uint64        // counts the steps that were noted
	task atomic.Pointer[Task] // of the last of them; nil for a callback
	code atomic.Uintptr       // of its function

	loop    *Loop
	after   time.Duration
	handler func(stack []byte)
	timer   *time.Timer
	armed   atomic.Bool

	mu       sync.Mutex // held during a check
	last     progress
	since    time.Time // when a check first saw last
	reported bool
	stopped  bool
}

// A progress changes while a running loop is not stalled.
type progress struct{ steps, turns uint64 }

// start has handler called for stalls. If it is nil they are logged.
func (w *watchdog) start(l *Loop, after time.Duration, handler func(stack []byte)) {
	w.loop, w.after, w.handler, w.noteAll = l, after, handler, handler != nil
	if handler == nil {
		w.after, w.handler = defaultStallAfter, w.log
	}
	w.timer = time.AfterFunc(time.Hour, w.check)
	w.timer.Stop()
	w.noteNext.Store(true)
}

func (w *watchdog) log(stack []byte) {
	slog.Error("loop: a callback or task is blocking the loop", "for", w.after, "stack", string(stack))
}

func (w *watchdog) arm() {
	if !w.armed.Load() && !w.armed.Swap(true) {
		w.timer.Reset(max(w.after/checksPerStall, time.Millisecond))
	}
}

func (w *watchdog) progress() progress { return progress{w.beat.Load(), w.loop.gauges.turns.Load()} }

// check samples the loop's progress, so the loop reads no clock for it.
func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	// In this order, either the loop is found at work below or its next step arms the timer.
	w.armed.Store(false)
	w.noteNext.Store(true)
	if !w.loop.inCallbackOrTask() {
		return
	}
	if now := w.progress(); now != w.last {
		w.last, w.since, w.reported = now, time.Now(), false
	} else if !w.reported && time.Since(w.since) >= w.after {
		w.reported = true
		if text := w.describe(); text != nil {
			w.handler(text)
		}
	}
	w.arm()
}

// describe returns the stack of the step that has stalled, if that does not take too
// long, and otherwise its name. It returns nil if the step has already ended.
func (w *watchdog) describe() []byte {
	culprit := w.culprit()
	if w.progress() != w.last {
		return nil
	}
	goroutines := runtime.NumGoroutine()
	reason := fmt.Sprintf("tracing %d goroutines would take too long", goroutines)
	if time.Duration(goroutines)*traceCost <= max(w.after/2, minTraceBudget) {
		stack := w.loop.activeStack()
		if w.progress() == w.last && w.loop.inCallbackOrTask() {
			return stack
		}
		reason = "the stall ended first"
	}
	return fmt.Appendf(nil, "%s stalled the loop; there is no stack, as %s\n", culprit, reason)
}

func (w *watchdog) culprit() string {
	if !w.noteAll {
		return "a callback or task"
	}
	t, code := w.task.Load(), traceback.Code(w.code.Load())
	if t == nil {
		return fmt.Sprint("callback ", code)
	}
	return describeTask(w.loop.tasks.names.get(t), code)
}

// describeTask names a task by its name, unless that is empty, and its function.
func describeTask(name string, code traceback.Code) string {
	if name == "" {
		return fmt.Sprint("task ", code)
	}
	return fmt.Sprintf("task %q %v", name, code)
}

// step notes that a callback begins. The argument is a function of any type.
func (w *watchdog) step(fn any) {
	if w.noteNext.Load() {
		w.begin(nil, fn)
	}
}

// stepTask notes that a task resumes.
func (w *watchdog) stepTask(t *Task) {
	if w.noteNext.Load() {
		w.begin(t, nil)
	}
}

// rename has a report name fn in place of the running callback, or of t's function if t is not nil.
func (w *watchdog) rename(t *Task, fn any) {
	if !w.noteAll {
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
	w.beat.Add(1)
	switch {
	case !w.noteAll:
		w.noteNext.Store(false)
	case t != nil:
		w.task.Store(t)
		w.code.Store(uintptr(cmp.Or(t.co.userCode, t.body.code())))
	default:
		w.task.Store(nil)
		w.code.Store(uintptr(traceback.CodeOf(fn)))
	}
	w.arm()
}

// stop waits for a report in progress.
func (w *watchdog) stop() {
	if w.timer != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stopped = true
		w.timer.Stop()
	}
}
