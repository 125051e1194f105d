package loop

import (
	"time"

	"github.com/tickloop/tickloop/poller"
)

// mendAhead is how far an idle loop looks for timers that were moved later. For
// those beyond, it wakes once at the old deadline. So an idle timeout that is
// reset all the time costs the heap one step for each period, not for each reset.
const mendAhead = time.Second

// A pace is how a Run call wants its turns to wait.
type pace struct {
	until          instant // wait no later than this
	once           bool    // RunOnce: always poll, and never sleep on a paused clock
	stepping       bool    // RunFor: jump even without autojump
	detectDeadlock bool    // RunTask: report stuck instead of sleeping for ever
	noWait         bool
}

// A turnResult says whether turning again can lead anywhere.
type turnResult bool

const (
	moving turnResult = false
	stuck  turnResult = true
)

// drive turns the loop for as long as again says so. Each phase of a turn
// handles what was there when it began, so work that re-queues itself starves nothing.
//
// After a coroutine switch the processor mispredicts each return from a frame
// that is older than the switch. So tasks are resumed from this very frame, and
// the commonest waits suspend in theirs.
func (l *Loop) drive(p pace, again func(last turnResult) bool) {
	for result := moving; again(result); {
		yielded := l.tasks.yielded.Len()
		result = l.poll(p)
		l.inbox.clearNudge()
		l.gauges.turns.Add(1)

		l.runIO()
		l.runPosted()
		l.runTimers()
		for left := l.ready.Len(); left > 0; left-- {
			if co := l.runReady(); co != nil {
				l.relay.open = left == 1
				co.next()
			}
		}
		l.relay.end()
		for range yielded {
			if co := l.enterTask(l.tasks.yielded.Pop()); co != nil {
				co.next()
			}
		}

		l.watchdog.rest()
	}
}

// turn is one turn of drive.
func (l *Loop) turn(p pace) (result turnResult) {
	first := true
	l.drive(p, func(last turnResult) (again bool) {
		result, again, first = last, first, false
		return again
	})
	return result
}

// poll gathers I/O events, and waits only if there is nothing else to do.
func (l *Loop) poll(p pace) turnResult {
	if l.hasWork() {
		// I/O that beat a timeout must be seen before it, and a task yields to let I/O in.
		if l.io.armed > 0 && (p.once || l.tasks.yielded.Len() > 0 || !l.io.maySkip() || l.timerDue()) {
			l.wait(0)
		}
		return moving
	}
	now, horizon := instant(0), never
	if l.timers.bound() != never || p.until != never {
		now = l.clock.now()
	}
	if l.clock.fake == nil && !p.once { // only there is an early wake-up harmless
		horizon = now.add(mendAhead)
	}
	next := l.timers.nextWithin(horizon)
	switch {
	case next <= now:
		l.wait(0)
	case l.tasks.settling.Len() > 0:
		if l.wait(0) {
			l.tasks.wakeSettled()
		}
	case p.noWait || l.sim != nil:
		l.wait(0)
	case l.clock.paused():
		return l.idleOnPausedClock(next, p)
	case min(next, p.until) == never:
		l.wait(poller.Forever)
	default:
		l.wait(min(next, p.until).since(now))
	}
	return moving
}

// hasWork reports whether a turn has something to run, timers and I/O aside.
func (l *Loop) hasWork() bool {
	return l.ready.Len() > 0 || l.tasks.yielded.Len() > 0 || l.inbox.hasMail()
}

// call runs one callback and reports its panic.
func (l *Loop) call(fn func()) {
	defer l.reportPanic()
	l.watchdog.step()
	fn()
}

// reportPanic must be deferred directly.
func (l *Loop) reportPanic() {
	if value := recover(); value != nil {
		l.Report(newPanicError(value))
	}
}
