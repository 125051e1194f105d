package loop

import (
	"testing"
	"time"
)

// SetDefaultStallAfter changes, until the test ends, when new loops log a stall.
func SetDefaultStallAfter(t *testing.T, d time.Duration) {
	old := defaultStallAfter
	defaultStallAfter = d
	t.Cleanup(func() { defaultStallAfter = old })
}

// WatchdogArmed reports whether the watchdog will look at the loop again.
func (l *Loop) WatchdogArmed() bool { return l.watchdog.armed.Load() }

// Asleep reports whether the loop's goroutine is blocked in its wait.
func (l *Loop) Asleep() bool { return l.asleep.Load() }
