package loop

import (
	"time"

	"github.com/tickloop/tickloop/poller"
)

// A loop that trades work with goroutines is woken by them, and not by its poller. A sleep on the
// poller then costs several times the work. So it sleeps on its channel, and has the poller relay
// events to that. It does not call runtime.Gosched to let the goroutines run: that would put it
// behind every busy goroutine of the process, where a channel's receiver runs next.

const (
	// relayAfter is how many sleeps in a row a wake-up must end before the poller relays. An event
	// that is relayed costs a goroutine, which a loop that serves its sockets should not pay.
	relayAfter = 4
	// pollEvery is how long hand-offs may go on without a poll. While they keep
	// every processor busy, the Go runtime does not look for the relay's event.
	pollEvery = 20 * time.Microsecond
)

// handoffs is what a kernel knows of the wake-ups from other goroutines. Its times are readings of realtime.Now.
type handoffs struct {
	streak   int // sleeps in a row that a wake-up ended, up to relayAfter; always zero on virtual time
	polledAt time.Duration
	epoch    time.Duration // the loop's instant zero
	sleeper  *Task         // the task that sleeps in the loop's place
}

// noteWakeUp is called when another goroutine has ended a sleep on the poller.
//
// The relay starts here, and not with the next sleep. The goroutine that was readied last runs
// next, and by then that must be the one which the loop waits for.
func (k *kernel) noteWakeUp() {
	if k.loop.realKernel != nil {
		k.streak++
		k.relays(never)
	}
}

// relays reports whether wakeCh will tell of the next event, and of the deadline.
// Once it has been true, the loop must not sleep on the poller until it has been false.
func (k *kernel) relays(deadline instant) bool {
	if k.streak < relayAfter {
		return false
	}
	var at time.Time
	if deadline != never {
		at = k.loop.clock.timeOf(deadline)
	}
	if !k.loop.watcher.poller.Relay(at, k.wakeCh) {
		k.streak = 0
	}
	return k.streak > 0
}

// sleepRelayed sleeps for up to d from start. It reports false if the poller has the rest of the sleep.
func (k *kernel) sleepRelayed(start, d time.Duration) (over bool) {
	l, deadline := k.loop, never
	if d != poller.Forever {
		deadline = instant(start - k.epoch).add(d)
	}
	if start-k.polledAt >= pollEvery || !l.watcher.maySkipPoll() {
		k.polledAt = start
		if !l.watcher.poll() {
			return true
		}
	}
	for k.relays(deadline) {
		k.asleep.Store(onChannel)
		if !l.inbox.wasWoken() {
			<-k.wakeCh
		}
		if l.inbox.wasWoken() {
			return true
		}
	}
	return false
}

// wouldSleep reports whether the loop has nothing to do, timers and I/O apart, once the running task suspends.
func (l *Loop) wouldSleep() bool {
	return l.goesOn != nil && !l.hasWork() && !l.inbox.wasWoken() && !l.tasks.current.scope.cancelled &&
		l.tasks.settling.Len() == 0 && l.between.Len() == 0 && !l.stopping.Load() && !l.errors.pending() && l.goesOn()
}

func (v *moduleView) BeginSleep() (wake <-chan struct{}) {
	l, k := (*Loop)(v), v.realKernel
	if k == nil || !l.wouldSleep() {
		return nil
	}
	needsPoller := l.watcher.active() || l.timers.bound() != never
	if needsPoller && k.streak < relayAfter {
		return nil
	}
	now := k.beginSleep()
	k.sleeper, l.tasks.current = l.tasks.current, nil
	if !needsPoller {
		l.gauges.setNextDeadline(never) // it may be that of a timer which was cancelled in this turn
	}
	if !needsPoller || k.leavesNothingWaiting(now) {
		k.asleep.Store(onChannel)
		if !l.inbox.wasWoken() {
			return k.wakeCh
		}
	}
	v.EndSleep()
	return nil
}

// leavesNothingWaiting reports whether no timer is due and no event is known, and the poller relays the next of either.
func (k *kernel) leavesNothingWaiting(reading time.Duration) bool {
	l, now := k.loop, instant(reading-k.epoch)
	next := l.timers.nextWithin(now.add(refreshHorizon))
	l.gauges.setNextDeadline(next)
	if next <= now {
		return false
	}
	if reading-k.polledAt >= pollEvery {
		if l.watcher.hasEvents() {
			return false // and the loop's next sleep polls again
		}
		k.polledAt = reading
	}
	return k.relays(next)
}

func (v *moduleView) EndSleep() {
	k := v.realKernel
	k.endSleep()
	v.tasks.current, k.sleeper = k.sleeper, nil
	v.gauges.turns.Add(1)
	v.watchdog.stepTask(v.tasks.current)
}
