package loop

// No timer fires ahead of input that reached the kernel before the timer's deadline.
// A timer that is due waits until a later poll has been dispatched, and until the
// tasks which that woke have run. Under load it therefore fires up to two turns late.

// inputProgress records how far the loop has got with its input. Each instant means
// "all that reached the kernel before this reading of the clock".
type inputProgress struct {
	polled     instant // has been gathered, in this turn or before
	handled    instant // has been dispatched, and the tasks that it woke have run
	tasksWoken bool    // this turn's I/O phase woke a task, which has yet to run
}

// beginTurn notes that the tasks which the last turn woke have run.
func (p *inputProgress) beginTurn() { p.handled = p.polled }

// runIO is the phase of a turn that dispatches the events of its poll.
func (l *Loop) runIO() {
	wakeups := l.tasks.wakeups
	l.env.Dispatch()
	l.input.tasksWoken = l.tasks.wakeups != wakeups
}

// runTimers is the phase of a turn that fires the timers that are due.
func (l *Loop) runTimers(mode runMode) {
	now := l.clock.now()
	if l.timers.bound() > now {
		return
	}
	next := l.timers.nextWithin(now)
	if next > now {
		return
	}
	limit := l.firingLimit(next, now, mode)
	if next > limit {
		return
	}
	l.gauges.noteLag(now.since(max(next, l.clock.origin)))
	l.timers.takeDue(limit)
	for tm := l.timers.nextDue(); tm != nil; tm = l.timers.nextDue() {
		if tm.owner.schedule != nil {
			tm.armNextTick()
		}
		l.call(tm.fn)
	}
}

// firingLimit returns the latest deadline that may fire in this turn, given the earliest that is due.
func (l *Loop) firingLimit(next, now instant, mode runMode) instant {
	in := &l.input
	if !l.watcher.active() {
		in.polled = now
	}
	if in.tasksWoken && now < mode.until { // RunFor has no later turn for what is due at its end
		return in.handled
	}
	if next > in.polled && !l.watcher.hasEvents() {
		in.polled = now
	}
	in.handled = in.polled
	return in.handled
}

// inputMayPrecede reports whether source is a deadline that has come while input,
// which may be older, is still waiting to be handled.
func (l *Loop) inputMayPrecede(source Awaitable) bool {
	timed, ok := source.(interface{ deadline() instant })
	return ok && timed.deadline() > l.input.handled && l.watcher.hasEvents()
}
