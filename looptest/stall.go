package looptest

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/loop"
)

const (
	// samplesPerStall counts samples rather than time, so a machine that was suspended does not fail a test.
	samplesPerStall = 10
	// turnTimeout is how long a stalled loop gets to take one more turn after Stop.
	turnTimeout = 2 * time.Second
	// closeTimeout is how long it then gets to close: more than the default close timeout.
	closeTimeout = 6 * time.Second
)

// A watcher fails a test whose loop makes no progress in real time, or shows no sign of ending.
type watcher struct {
	quit        chan struct{}
	unstoppable chan struct{} // closed if the stalled loop did not obey Stop
	running     sync.WaitGroup
}

func watch(tb testing.TB, l *loop.Loop) *watcher {
	tb.Helper()
	w := &watcher{quit: make(chan struct{}), unstoppable: make(chan struct{})}
	limit := bubble.StallLimit(tb, "looptest")
	if limit <= 0 {
		return w
	}
	nearTimeout, began := bubble.NearTimeout(tb), sampleOf(l)
	w.running.Go(func() {
		problem := w.awaitProblem(l, began, limit, nearTimeout)
		if problem == "" {
			return
		}
		var dump strings.Builder
		l.Dump(&dump)
		report := fmt.Sprintf("looptest: %s\n%s", problem, &dump)
		tb.Errorf("%s", report)
		if w.stopFails(l) {
			fmt.Fprintln(os.Stderr, report) // the test may never return to print it
			close(w.unstoppable)
		}
	})
	return w
}

// A sample is what a watcher sees of its loop at one moment.
type sample struct {
	loop.Stats
	now time.Time
}

func sampleOf(l *loop.Loop) sample { return sample{l.Stats(), l.Now()} }

// awaitProblem returns why the test must fail, or "" if it ended first.
func (w *watcher) awaitProblem(l *loop.Loop, first sample, limit time.Duration, nearTimeout <-chan time.Time) string {
	last := first
	for idle, running := 0, 0; idle < samplesPerStall; idle++ {
		select {
		case <-w.quit:
			return ""
		case <-nearTimeout:
			if l.Stats().Running {
				return bubble.OutOfTime
			}
		case <-time.After(limit / samplesPerStall):
		}
		s := sampleOf(l)
		followsRealTime := !s.ClockHeld && s.now.After(last.now)
		jumped := s.Jumps != last.Jumps
		if !s.Running || jumped || followsRealTime {
			idle = -1
		}
		if s.Running {
			running++
		}
		if s.Running && jumped && running >= samplesPerStall {
			if problem := bubble.Endless(limit, s.now.Sub(first.now), s.Jumps-first.Jumps); problem != "" {
				return problem
			}
		}
		last = s
	}
	return fmt.Sprintf("stalled: no progress in %v of real time (%s changes that)", limit, bubble.StallVariable)
}

// stopFails stops l, and reports whether it goes on running nonetheless.
func (w *watcher) stopFails(l *loop.Loop) bool {
	turns := l.Stats().Turns
	l.Stop()
	return w.pause(turnTimeout) && (l.Stats().Turns == turns || w.pause(closeTimeout)) && l.Stats().Running
}

// pause reports whether d passed before the test ended.
func (w *watcher) pause(d time.Duration) bool {
	select {
	case <-w.quit:
		return false
	case <-time.After(d):
		return true
	}
}

func (w *watcher) stop() {
	close(w.quit)
	w.running.Wait()
}
