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

// A watcher fails a test whose loop makes no progress in real time.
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
	w.running.Go(func() {
		if !w.awaitStall(l, limit) {
			return
		}
		var dump strings.Builder
		l.Dump(&dump)
		report := fmt.Sprintf("looptest: stalled: no progress in %v of real time (%s changes that)\n%s", limit, bubble.StallVariable, &dump)
		tb.Errorf("%s", report)
		if w.stopFails(l) {
			fmt.Fprintln(os.Stderr, report) // the test may never return to print it
			close(w.unstoppable)
		}
	})
	return w
}

func (w *watcher) awaitStall(l *loop.Loop, limit time.Duration) (stalled bool) {
	last, lastNow := l.Stats(), l.Now()
	for idle := 0; idle < samplesPerStall; idle++ {
		if !w.pause(limit / samplesPerStall) {
			return false
		}
		s, now := l.Stats(), l.Now()
		followsRealTime := !s.ClockHeld && now.After(lastNow)
		if !s.Running || s.Jumps != last.Jumps || followsRealTime {
			idle = -1
		}
		last, lastNow = s, now
	}
	return true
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
