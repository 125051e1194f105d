package loop

import (
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/poller"
)

// drive turns the loop for as long as again says so, or once if that is nil. Each phase of a turn
// handles what was there when the phase began, so work that queues itself again starves nothing.
//
// Tasks are resumed here and not in a method for each phase. After a coroutine
// switch the processor mispredicts the return from every frame that is older than
// the switch, so each frame between this loop and a task's wait has a cost.
func (l *Loop) drive(mode runMode, again func(last turnResult) bool) (result turnResult) {
	l.runBetweenTurns()
	for again == nil || again(result) {
		yielded := l.tasks.yielded.Len()
		result = l.poll(mode)
		l.inbox.clearWake()
		l.gauges.turns.Add(1)

		if l.mayHaveInput() {
			l.runInput()
		}
		if !l.input.noTimerDue && l.timers.bound() != never {
			l.runTimers(mode)
		}
		l.gauges.setNextDeadline(l.timers.bound())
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
		l.runBetweenTurns()
		if again == nil {
			break
		}
	}
	return result
}

func (l *Loop) runBetweenTurns() {
	if l.between.Len() > 0 {
		callAll(&l.between)
	}
}

// callAll is apart from runBetweenTurns so that the compiler inlines that.
//
//go:noinline
func callAll(fns *container.List[func()]) {
	for fn := range fns.All() {
		fn()
	}
}

// turn is one turn of drive.
func (l *Loop) turn(mode runMode) turnResult { return l.drive(mode, nil) }

// call runs one callback and reports its panic.
func (l *Loop) call(fn func()) {
	defer l.reportPanic()
	l.watchdog.step(fn)
	fn()
}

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
		if l.clock.fake != nil {
			l.followWhileRunning(mode)
		}
		if l.watcher.active() || l.inbox.hasPosts() || mode.stepping {
			l.pollWhileBusy(mode)
		}
		return progressing
	}
	now, next := instant(0), never
	if l.timers.bound() != never || mode.until != never {
		now = l.clock.now()
		horizon := never
		if l.clock.fake == nil && !mode.once { // an early wake-up would show on a fake clock, and end RunOnce
			horizon = now.add(refreshHorizon)
		}
		next = l.timers.nextWithin(horizon)
	}
	l.gauges.setNextDeadline(next)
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
		l.sleepUntil(next, mode.until, now)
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
		l.input.noTimerDue = l.realKernel != nil
	}
	if l.watcher.active() && (mode.once || l.tasks.yielded.Len() > 0 || !l.watcher.maySkipPoll()) {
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

// No timer fires ahead of input that reached the kernel before the timer's deadline.
// A posted function is input too, since the results of jobs and children come as one.
// A timer that is due waits until a later poll has been dispatched, and until the
// tasks which that woke have run. Under load it therefore fires up to two turns late.

// inputProgress records how far the loop has got with its input. Each instant means
// "all that reached the kernel before this reading of the clock".
type inputProgress struct {
	polled     instant // has been gathered, in this turn or before
	handled    instant // has been dispatched, and the tasks that it woke have run
	tasksWoken bool    // this turn's input woke a task, which has yet to run
	noTimerDue bool    // real time was read in this turn, before every deadline, and nothing has run since
	catchingUp bool    // in this turn timers were left for the next, behind a repeating one's missed tick
}

// beginTurn notes that the tasks which the last turn woke have run.
func (p *inputProgress) beginTurn() { *p = inputProgress{polled: p.polled, handled: p.polled} }

// mayHaveInput reports whether runInput could find anything to do. Only the kernel's environment is known to have none.
func (l *Loop) mayHaveInput() bool {
	return l.realKernel == nil || l.watcher.mustDispatch() || l.inbox.hasPosts()
}

// runInput is the two phases of a turn that dispatch the events of its poll, and run the posted functions.
func (l *Loop) runInput() {
	wakeups := l.tasks.wakeups
	l.env.Dispatch()
	if l.inbox.hasPosts() {
		l.runPosted()
	}
	l.input.tasksWoken, l.input.noTimerDue = l.tasks.wakeups != wakeups, false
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
	l.gauges.noteFiring(next, limit, now)
	l.input.catchingUp = l.timers.takeDue(limit)
	for tm := l.timers.nextDue(); tm != nil; tm = l.timers.nextDue() {
		if tm.owner.schedule != nil {
			tm.armNextTick()
		}
		if !tm.wakesTask() { // it may block
			l.gauges.raiseNextDeadline(l.timers.boundWithDue())
		}
		l.call(tm.fn)
	}
}

// firingLimit returns the latest deadline that may fire in this turn, given the earliest that is due.
func (l *Loop) firingLimit(next, now instant, mode runMode) instant {
	in, posts := &l.input, l.inbox.hasPosts()
	if !posts && !l.watcher.active() {
		in.polled = now
	}
	if in.tasksWoken && now < mode.until { // RunFor has no later turn for what is due at its end
		return in.handled
	}
	if next > in.polled && !posts && !l.watcher.hasEvents() {
		in.polled = now
	}
	in.handled = in.polled
	return in.handled
}

// inputMayPrecede reports whether source is a deadline that has come while input,
// which may be older, is still waiting to be handled.
func (l *Loop) inputMayPrecede(source Awaitable) bool {
	timed, ok := source.(interface{ deadline() instant })
	return ok && timed.deadline() > l.input.handled && (l.inbox.hasPosts() || l.watcher.hasEvents())
}

// The readyQueue holds callbacks and tasks in the order they became ready.
type readyQueue = container.Queue[runnable]

// A runnable has one of its fields set.
type runnable struct {
	fn   func()
	task *Task
}

// CallSoon runs fn in the next ready phase, after what is queued already. On a
// closed loop it does nothing.
func (l *Loop) CallSoon(fn func()) {
	l.mustBeOnLoop()
	misuse.MustHaveFunc("loop: CallSoon", fn != nil)
	if !l.closer.done() {
		l.enqueue(runnable{fn: fn})
	}
}

func (l *Loop) enqueue(r runnable) {
	l.ready.Push(r)
	l.noteWork()
}

// noteWork tells the environment of work that arrives between Run calls, as
// when one host of a world starts a task on another.
func (l *Loop) noteWork() {
	if l.state.Load() == stateIdle {
		l.env.WorkAdded()
	}
}

// runReady takes the first entry of the ready queue. It runs a callback itself, and
// for a task returns the coroutine to switch to.
func (l *Loop) runReady() *coroutine {
	r := l.ready.Pop()
	if r.task != nil {
		return l.enterTask(r.task)
	}
	l.call(r.fn)
	return nil
}
