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

// Relaying reports whether the loop's next sleep is on its channel, with the poller relaying to that.
func (l *Loop) Relaying() bool { return l.realKernel.streak == relayAfter }

// AsleepOnPoller reports whether the loop's goroutine is blocked in the poller's Wait.
func (l *Loop) AsleepOnPoller() bool { return l.realKernel.asleep.Load() == onPoller }

// Asleep reports whether the loop's goroutine is blocked in its wait.
func (l *Loop) Asleep() bool { return l.asleep.Load() }
