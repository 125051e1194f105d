package loop

// A relay lets a task that parks, the host, take turns in the driver's place
// while each is one task, the guest, and nothing else. Such are the turns of a
// call over a channel, or of a spawn and await. It halves their coroutine
// switches, and changes nothing in what runs when.
type relay struct {
	again   func(turnResult) bool // the driver's; nil unless Run or RunTask is in progress
	open    bool                  // the running task is the last of the driver's ready phase
	hosting bool                  // a guest is running
	leaver  *coroutine            // a guest that is on its way out
}

// driveRelaying is drive for the Run methods that need not see each turn end.
func (l *Loop) driveRelaying(p pace, again func(turnResult) bool) {
	l.relay.again = again
	defer func() { l.relay = relay{} }()
	l.drive(p, again)
}

// host parks t, and takes turns for as long as each is just one task. It reports
// whether that task was at last t itself. If not, t must suspend in the state it
// has now, since a guest may have queued it.
func (t *Task) host() (resumed bool) {
	l, r := t.loop, &t.loop.relay
	t.state = taskParked
	for r.open && l.nextTurnIsOneTask() {
		l.gauges.turns.Add(1)
		co := l.enterTask(l.ready.Pop().task)
		if co == t.co {
			return true
		}
		r.open, r.hosting = false, true
		co.next()
		r.open, r.hosting = r.leaver == nil, false
	}
	return false
}

// nextTurnIsOneTask reports whether there will be a next turn, with no poll and nothing in its other phases.
// It counts the queue once more at the end, since again may cancel RunTask's main and so wake tasks.
func (l *Loop) nextTurnIsOneTask() bool {
	return l.ready.Len() == 1 && l.ready.At(0).task != nil && l.relay.again != nil &&
		l.tasks.yielded.Len() == 0 && !l.inbox.disturbed() && !l.timerDue() &&
		(l.io.armed == 0 || l.io.maySkip()) && l.relay.again(moving) && l.ready.Len() == 1
}

// leave is the last thing that a coroutine does. A Goexit passes to whoever
// resumed it, so a guest first has itself handed to the driver.
func (r *relay) leave(co *coroutine) {
	if r.hosting {
		r.leaver = co
		co.yield(struct{}{})
	}
}

// end is the driver's, after the ready phase.
func (r *relay) end() {
	if r.open = false; r.leaver != nil {
		r.dismiss()
	}
}

func (r *relay) dismiss() {
	co := r.leaver
	r.leaver = nil
	co.next()
}
