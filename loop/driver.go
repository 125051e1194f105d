package loop

import "github.com/tickloop/tickloop/poller"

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

// turn is one pass of the loop. Each phase handles what was there when it
// began, so work that re-queues itself starves nothing.
func (l *Loop) turn(p pace) turnResult {
	yielded := l.tasks.yielded.Len()
	result := l.poll(p)
	l.inbox.clearNudge()
	l.gauges.turns.Add(1)

	l.runIO()
	l.runPosted()
	l.runTimers()
	l.runReady()
	l.runYielded(yielded)

	l.watchdog.rest()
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
	next, now := l.timers.next(), instant(0)
	if next != never || p.until != never {
		now = l.clock.now()
	}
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
