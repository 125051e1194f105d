package loop

import (
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/realtime"
)

const (
	// stuckChecks is how often a stuckWatch looks in one close timeout.
	stuckChecks = 8
	// minStuckCheck gives a healthy call time to end, however short the close timeout is.
	minStuckCheck = 10 * time.Millisecond
)

// A stuckWatch lets RunTask return although a task waits for a system call that
// does not, such as a read of a hung mount. Once the main task is cancelled, it unwinds the
// tasks that stay in one such wait for the close timeout. Other clean-up may take as long as it needs.
type stuckWatch struct {
	main  *Task
	timer *time.Timer   // nil until it starts, and once it has stopped
	seen  map[Waker]int // how many checks in a row have found each wait
}

func (w *stuckWatch) start(main *Task) {
	if w.timer == nil && !realtime.InBubble() { // a bubble's time stands still during a system call
		w.main = main
		w.timer = time.AfterFunc(w.period(), func() { main.loop.inbox.notify(w.check) })
	}
}

func (w *stuckWatch) period() time.Duration {
	return max(w.main.loop.config.CloseTimeout/stuckChecks, minStuckCheck)
}

func (w *stuckWatch) stop() {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *stuckWatch) check() {
	if w.timer == nil {
		return
	}
	w.timer.Reset(w.period())
	seen := map[Waker]int{}
	var stuck []Waker
	var visit func(tasks *container.List[*Task], underMain bool)
	visit = func(tasks *container.List[*Task], underMain bool) {
		for t := range tasks.All() {
			ending := underMain || t == w.main || t.root.cancelled
			if wait := t.Waker(); ending && t.uninterruptible {
				seen[wait] = w.seen[wait] + 1
				if seen[wait] > stuckChecks {
					stuck = append(stuck, wait)
				}
			}
			for s := t.scope; s != nil; s = s.outer {
				if s.group != nil {
					visit(&s.group.children, ending)
				}
			}
		}
	}
	visit(&w.main.loop.tasks.top, false)
	w.seen = seen
	for _, wait := range stuck {
		if t := wait.task; t.state == taskParked && t.Waker() == wait {
			t.unwind()
		}
	}
}
