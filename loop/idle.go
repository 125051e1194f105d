package loop

import (
	"time"

	"github.com/tickloop/tickloop/poller"
)

// wait gathers I/O events, sleeping for up to d of real time if there are none.
// It reports whether all stayed quiet: no event, and no word from another goroutine.
func (l *Loop) wait(d time.Duration) (quiet bool) {
	switch in := &l.inbox; {
	case d == 0 || in.disturbed():
		return (l.io.armed == 0 || l.gather(0)) && !in.disturbed()
	case d == poller.Forever && l.io.armed == 0:
		l.sleepOnBell()
		return false
	default:
		return l.sleepOnPoller(d)
	}
}

// Both sleeps announce themselves before their last look at the inbox, so no
// nudge is missed. One that came late for an earlier sleep may ring, and is ignored.

func (l *Loop) sleepOnBell() {
	l.watchdog.rest()
	in := &l.inbox
	for in.asleep.Store(onBell); !in.disturbed(); in.asleep.Store(onBell) {
		<-in.bell
	}
	in.asleep.Store(awake)
}

func (l *Loop) sleepOnPoller(d time.Duration) (quiet bool) {
	if err := l.io.open(); err != nil {
		l.failPolling(err)
		return false
	}
	l.watchdog.rest()
	in := &l.inbox
	defer in.asleep.Store(awake)
	var start time.Time
	if d != poller.Forever {
		start = time.Now()
	}
	for left := d; left > 0; {
		in.asleep.Store(onPoller)
		if in.disturbed() || !l.gather(left) {
			return false
		}
		if d != poller.Forever {
			left = d - time.Since(start)
		}
	}
	return !in.disturbed()
}

// failPolling bypasses the error handler: a loop that cannot wait would only spin.
func (l *Loop) failPolling(err error) { l.errors.keep(err) }
