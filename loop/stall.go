package loop

import (
	"sync/atomic"
	"time"
)

// A watchdog notices a step that runs too long. Its methods do nothing on nil.
type watchdog struct {
	beat       atomic.Uint64 // changes with each step; odd while one runs
	quit, done chan struct{}
}

func startWatchdog(l *Loop, after time.Duration, handler func(stack []byte)) *watchdog {
	w := &watchdog{quit: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.watch(after, func(beat uint64) {
			if stack := l.activeStack(); w.beat.Load() == beat { // else it shows something else
				handler(stack)
			}
		})
	}()
	return w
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

func (w *watchdog) step() {
	if w != nil {
		w.beat.Store(w.beat.Load() | 1 + 2)
	}
}

func (w *watchdog) rest() {
	if w != nil {
		w.beat.Store(w.beat.Load() | 1 + 1)
	}
}

func (w *watchdog) stop() {
	if w != nil {
		close(w.quit)
		<-w.done
	}
}
