package loop

import (
	"time"

	"github.com/tickloop/tickloop/poller"
)

// refreshHorizon is how far ahead an idle loop updates the heap for timers that were
// moved later. For a timer beyond that, the loop wakes once at the old deadline. So an
// idle timeout that is reset all the time costs one heap step a period, not one a reset.
const refreshHorizon = time.Second

// A runMode says how the turns of one Run call wait.
type runMode struct {
	until          instant // wait no later than this
	once           bool    // RunOnce: always poll, and never sleep on a paused clock
	stepping       bool    // RunFor: jump even without autojump
	detectDeadlock bool    // RunTask: report stuck instead of sleeping for ever
	noWait         bool    // Close: only run what is ready
}

// A turnResult says whether another turn could do anything.
type turnResult bool

const (
	progressing turnResult = false
	stuck       turnResult = true
)

// poll is the first phase of a turn. It gathers I/O events, and waits only if there is nothing else to do.
func (l *Loop) poll(mode runMode) turnResult {
	l.input.beginTurn()
	if l.hasWork() {
		if l.watcher.active() {
			l.pollWhileBusy(mode)
		}
		return progressing
	}
	now, horizon := instant(0), never
	if l.timers.bound() != never || mode.until != never {
		now = l.clock.now()
	}
	if l.clock.fake == nil && !mode.once { // an early wake-up would show on a fake clock, and end RunOnce
		horizon = now.add(refreshHorizon)
	}
	next := l.timers.nextWithin(horizon)
	switch {
	case next <= now:
		l.input.polled = now
		l.wait(0)
	case l.tasks.settling.Len() > 0:
		if l.wait(0) {
			l.tasks.wakeSettled()
		}
	case mode.noWait:
		l.wait(0)
	case l.clock.movedByLoop():
		return l.idleOnPausedClock(next, mode)
	case min(next, mode.until) == never:
		l.wait(poller.Forever)
	default:
		l.wait(min(next, mode.until).since(now))
	}
	return progressing
}

// pollWhileBusy may skip the system call, unless a timer is due or a task has yielded to let I/O in.
func (l *Loop) pollWhileBusy(mode runMode) {
	if bound := l.timers.bound(); bound != never {
		if now := l.clock.now(); bound <= now {
			l.input.polled = now
			l.wait(0)
			return
		}
	}
	if mode.once || l.tasks.yielded.Len() > 0 || !l.watcher.maySkipPoll() {
		l.wait(0)
	}
}

// wait gathers I/O events, sleeping for up to d of real time if there are none.
// It reports whether all stayed quiet: no event, and no wake-up from another goroutine.
func (l *Loop) wait(d time.Duration) (quiet bool) { return l.env.Wait(d) && !l.inbox.wasWoken() }

// hasWork reports whether a turn has something to run other than timers and I/O.
func (l *Loop) hasWork() bool {
	return l.ready.Len() > 0 || l.tasks.yielded.Len() > 0 || l.inbox.hasPosts()
}
