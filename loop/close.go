package loop

// maxDrainTurns bounds the turns that Close gives to callbacks that keep queueing others.
const maxDrainTurns = 128

// OnClose has Close call fn once the tasks have ended, newest first, and return
// its error. To wait for something, fn may start a task that uses Shield; Close
// runs it, and then any function that was added meanwhile.
func (l *Loop) OnClose(fn func() error) (remove func()) {
	mustHaveFunc("OnClose", fn != nil)
	return l.closer.addHook(fn)
}

// Close cancels the tasks and helper jobs, closes what was opened on the loop,
// and keeps turning until those and any flushes have ended. Posted functions
// still run, but callback timers no longer fire.
//
// A task that outlasts the close timeout, or that goes on waiting in a cancelled
// scope, is unwound by a private panic, which runs its deferred calls. The error
// names any goroutine that is left, and holds the errors that nobody received.
// Close is idempotent. On a running loop it returns ErrRunning.
func (l *Loop) Close() error {
	ran, returned := false, false
	defer func() {
		if ran && !returned && !l.Closed() { // a Goexit in the user's code
			_ = l.Close()
		}
	}()
	err := l.run(func() error {
		ran = true
		return l.shutDown()
	})
	returned = true
	if !ran && err == ErrClosed {
		return nil
	}
	return err
}

// Closed reports whether Close has finished, after which a function given to OnClose is never called.
func (l *Loop) Closed() bool { return l.closer.done() }

func (l *Loop) shutDown() error {
	l.beginClose()
	for {
		l.runUntilZero(l.tasks.count)
		if l.closer.hasHooks() {
			l.closer.runHooks(l.call)
			continue
		}
		l.helpers.cancelAll()
		l.runUntilZero(l.helpers.count)
		l.drain()
		if l.tasks.count() == 0 && !l.closer.hasHooks() {
			return l.finishClose()
		}
	}
}

func (l *Loop) beginClose() {
	timeout, first := l.closer.begin()
	if !first {
		return
	}
	l.inbox.stopPosts()
	l.env.BeginClose(timeout)
	for _, tm := range l.timers.pendingTimers() {
		if !tm.wakesTask() {
			tm.Cancel()
		}
	}
	l.tasks.cancelAll()
	l.helpers.cancelAll()
	l.turn(runMode{until: never, noWait: true})
}

// runUntilZero turns the loop until count is zero. If the time for closing runs out first, it unwinds the tasks that remain.
func (l *Loop) runUntilZero(count func() int) {
	for turns := 0; count() > 0; turns++ {
		if l.env.CloseExpired(turns) {
			l.closer.expire()
			unwindAll(&l.tasks.top)
			return
		}
		l.turn(runMode{until: never})
	}
}

func (l *Loop) drain() {
	for turns := 0; l.hasWork() && turns < maxDrainTurns; turns++ {
		l.turn(runMode{until: never, noWait: true})
	}
}

func (l *Loop) finishClose() error {
	l.closer.expire()
	l.inbox.stopNotices()
	for l.inbox.hasPosts() {
		l.runPosted()
	}
	l.helpers.cancelAll()
	l.closer.record(l.helpers.leftovers()...)
	l.env.EndClose(l.helpers.count() > 0)
	l.ready = readyQueue{}
	l.watchdog.stop()
	l.clock.stop()
	return l.closer.finish(l.watcher.close())
}
