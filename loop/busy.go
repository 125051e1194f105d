package loop

// Hold keeps a paused clock from jumping until release is called. Any goroutine
// may call either function, and release may be called more than once. The name appears in dumps.
func (l *Loop) Hold(name string) (release func()) {
	return l.register(&busyEntry{kind: "hold", name: name, level: working})
}

// KeepAlive says that something outside may still wake the loop: jumps go on,
// but no deadlock is reported until release is called. Any goroutine may call
// either, and release more than once.
func (l *Loop) KeepAlive(name string) (release func()) {
	return l.register(&busyEntry{kind: "keep-alive", name: name})
}

// register adds a hold, a helper job or a keep-alive to the busy registry.
func (l *Loop) register(e *busyEntry) (release func()) {
	l.busy.add(e)
	l.noteBusyChange()
	return func() {
		l.busy.remove(e)
		l.noteBusyChange()
	}
}

// noteBusyChange has an idle loop decide again what to do with its clock.
func (l *Loop) noteBusyChange() {
	if l.env.SkipsIdleTime() {
		l.inbox.wake()
	}
}

// AddBusyCheck keeps a paused clock from jumping while check returns true. The
// loop asks before each jump and at least every 10 ms while it is held. On real
// time only Dump asks.
func (l *Loop) AddBusyCheck(name string, check func() bool) (remove func()) {
	return l.addCheck(&busyEntry{kind: "busy check", name: name, level: working, check: check})
}

// AddTransitCheck is AddBusyCheck for something that should take no virtual
// time, such as bytes between two of the loop's own sockets: while check returns
// true the clock stands still, with or without FreezeWhileBusy. No timeout can
// end such a wait, so check must turn false by itself.
func (l *Loop) AddTransitCheck(name string, check func() bool) (remove func()) {
	return l.addCheck(&busyEntry{kind: "transit check", name: name, level: inTransit, check: check})
}

func (l *Loop) addCheck(e *busyEntry) (remove func()) {
	mustHaveFunc(e.kind, e.check != nil)
	l.busy.addCheck(e)
	return func() { l.busy.removeCheck(e) }
}

// ask runs a check as a callback, unless it has been removed.
func (l *Loop) ask(e *busyEntry) (busy bool) {
	l.call(func() { busy = e.check != nil && e.check() })
	return busy
}
