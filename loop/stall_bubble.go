package loop

import (
	"bytes"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
)

const (
	// sampleInBubble is how often, in real time, a watchdog in a bubble looks at a step in progress.
	sampleInBubble = 50 * time.Microsecond
	// traceInBubble is how often it checks whether that step is waiting for the bubble's clock.
	traceInBubble = 20 * time.Millisecond
)

// watchInBubble is watch for a synctest bubble, where a ticker would stand still
// during a stall. Waiting in real time stops the bubble's clock, so it does that
// only while a step is running.
func (w *watchdog) watchInBubble(l *Loop, after time.Duration, report func(beat uint64)) {
	for reported := uint64(0); ; {
		select {
		case <-w.quit:
			return
		case <-w.stepped:
		}
		if beat := w.beat.Load(); beat&1 == 1 && beat != reported && w.outlasts(l, beat, after) {
			reported = beat
			report(beat)
		}
	}
}

// outlasts reports whether the step with the given beat goes on for d: of real
// time or, if the step is durably blocked, of the bubble's.
func (w *watchdog) outlasts(l *Loop, beat uint64, d time.Duration) bool {
	start := realtime.Now()
	for nextTrace := traceInBubble; w.beat.Load() == beat; realtime.Sleep(sampleInBubble) {
		switch lasted := realtime.Now() - start; {
		case lasted >= d:
			return true
		case lasted >= nextTrace:
			nextTrace *= 2
			if header, _, _ := bytes.Cut(l.activeStack(), []byte("\n")); bytes.Contains(header, []byte("(durable)")) {
				select {
				case <-w.quit:
				case <-w.stepped:
					w.noteStep() // for watchInBubble
				case <-time.After(d):
				}
				return w.beat.Load() == beat
			}
		}
	}
	return false
}

// noteStep wakes watchInBubble.
func (w *watchdog) noteStep() {
	select {
	case w.stepped <- struct{}{}:
	default:
	}
}
