package loop

// drive turns the loop for as long as again says so. Each phase of a turn handles
// what was there when the phase began, so work that queues itself again starves nothing.
//
// Tasks are resumed here and not in a method for each phase. After a coroutine
// switch the processor mispredicts the return from every frame that is older than
// the switch, so each frame between this loop and a task's wait has a cost.
func (l *Loop) drive(mode runMode, again func(last turnResult) bool) {
	for result := progressing; again(result); {
		yielded := l.tasks.yielded.Len()
		result = l.poll(mode)
		l.inbox.clearWake()
		l.gauges.turns.Add(1)

		l.runIO()
		if l.inbox.hasPosts() {
			l.runPosted()
		}
		if l.timers.bound() != never {
			l.runTimers(mode)
		}
		for range l.ready.Len() {
			if co := l.runReady(); co != nil {
				co.next()
			}
		}
		for range yielded {
			if co := l.enterTask(l.tasks.yielded.Pop()); co != nil {
				co.next()
			}
		}

		l.watchdog.rest()
	}
}

// turn is one turn of drive.
func (l *Loop) turn(mode runMode) (result turnResult) {
	first := true
	l.drive(mode, func(last turnResult) (again bool) {
		result, again, first = last, first, false
		return again
	})
	return result
}

// call runs one callback and reports its panic.
func (l *Loop) call(fn func()) {
	defer l.reportPanic()
	l.watchdog.step(fn)
	fn()
}
