package loop

import (
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/traceback"
)

// maxDrainTurns bounds the turns that a stage of Close gives to callbacks that keep queueing others.
const maxDrainTurns = 128

// These bound how often Close goes back to a stage, and how many functions it calls
// then, since each may add another: a socket's OnClose may open a new one.
const (
	maxStageRepeats  = 256
	maxRepeatedHooks = 1 << 16
)

// OnClose has Close call fn once the tasks have ended, newest first, and return
// its error. The loop's sockets, children and files still work then. To wait for
// something, fn may start a task that uses Shield; Close runs it, and then any
// function that was added meanwhile, for up to 256 such rounds.
func (l *Loop) OnClose(fn func() error) (remove func()) {
	l.mustBeOnLoop()
	misuse.MustHaveFunc("loop: OnClose", fn != nil)
	return l.closer.addHook(env.UserHooks, fn)
}

// Close cancels the tasks and helper jobs, and waits for the tasks. Then it calls the
// functions given to OnClose, flushes and closes the sockets, kills the children and
// closes the files, in that order. Posted functions still run, but callback timers
// no longer fire.
//
// A task that outlasts the close timeout, or that goes on waiting in a cancelled
// scope, is unwound by a private panic, which runs its deferred calls. The error
// names any goroutine that is left, and any task that was unwound or came too late to
// start, unless somebody took its result. It also holds the errors that nobody received.
// Close is idempotent. On a running loop it returns ErrRunning.
//
// A task is unwound once one cancellation has failed 1,024 of its waits during Close. Its future's error then
// matches ErrClosed, and each further wait panics again. After 128 such panics it is abandoned, and the error
// has its stack.
func (l *Loop) Close() error {
	if l.config.CheckCaller != nil && l.guest == nil { // elsewhere another goroutine may try, and gets ErrRunning
		l.checkCaller()
	}
	ran, returned := false, false
	defer func() {
		if ran && !returned && !l.Closed() { // a Goexit in the user's code
			_ = l.Close()
		}
	}()
	err := l.run(nil, func() error {
		ran = true
		l.beginClose()
		for l.stepClose() {
		}
		return l.finishClose()
	})
	returned = true
	if !ran && err == ErrClosed {
		return nil
	}
	return err
}

// Closing reports whether Close has begun. It stays true once Close has finished.
func (l *Loop) Closing() bool { return l.closer.begun() }

// Closed reports whether Close has finished, after which a function given to OnClose is never called.
func (l *Loop) Closed() bool { return l.closer.done() }

func (l *Loop) beginClose() {
	if l.closer.begun() {
		return
	}
	l.closer.state = closeBegun
	l.inbox.stopPosts()
	l.env.BeginClose(l.config.CloseTimeout)
	for _, tm := range l.timers.pendingTimers() {
		if !tm.wakesTask() {
			tm.Cancel()
		}
	}
	l.tasks.cancelAll()
	l.cancelJobs()
	l.turn(runMode{until: never, noWait: true})
}

// stepClose takes one turn or runs one stage, and reports false once nothing is left to do.
func (l *Loop) stepClose() bool {
	c := &l.closer
	stage, hasHooks := c.nextStage()
	switch {
	case l.tasks.count() > 0:
		l.waitToClose()
	case l.hasWork() && c.drainTurns < maxDrainTurns:
		c.drainTurns++
		l.turn(runMode{until: never, noWait: true})
	case hasHooks:
		c.runStage(stage, l.call)
	case l.helpers.Len() > 0 && !c.expired():
		l.cancelJobs()
		if l.helpers.Len() > 0 {
			l.waitToClose()
		}
	default:
		return false
	}
	return true
}

// waitToClose takes a turn. If the time for closing has run out, it unwinds the tasks instead.
func (l *Loop) waitToClose() {
	if l.env.CloseExpired(l.closer.waitTurns) && !l.hurryGuests() {
		l.closer.expire()
		unwindAll(&l.tasks.top)
		return
	}
	l.closer.waitTurns++
	l.turn(runMode{until: never})
}

func (l *Loop) finishClose() error {
	l.closer.expire()
	l.inbox.stopNotices()
	for l.inbox.hasPosts() {
		l.runPosted()
	}
	l.cancelJobs()
	for _, j := range l.helpers.Abandon() {
		l.closer.addError(fmt.Errorf("loop: Close left a goroutine: helper job %v has not returned", j.code))
	}
	l.closer.reportStagesGivenUp()
	l.reportLostTasks()
	l.call(l.unread.logAll)
	l.env.EndClose()
	l.ready = readyQueue{}
	l.watchdog.stop()
	l.clock.stop()
	l.closer.addError(l.watcher.close())
	l.closer.state = closeDone
	return join(l.closer.errs...)
}

// A closeState says how far a loop is from closed. Each is followed only by later ones.
type closeState uint8

const (
	notClosing   closeState = iota
	closeBegun              // callback timers are off, and new tasks start cancelled
	closeExpired            // Close waits no longer, and no new task or job starts
	closeDone
)

// The closer holds the progress of Close, which must survive a Goexit in the user's code.
type closer struct {
	state closeState
	hooks [env.StageCount]container.List[func() error]
	errs  []error
	lost  []lostTask
	// These count, for each stage, how often it has run and the functions that it has called after its first run.
	runs, repeatedHooks [env.StageCount]int
	// These count the turns since the last stage ran: those that waited, and those that only ran what was ready.
	waitTurns, drainTurns int
}

func (c *closer) begun() bool   { return c.state >= closeBegun }
func (c *closer) expired() bool { return c.state >= closeExpired }
func (c *closer) done() bool    { return c.state == closeDone }

func (c *closer) expire() { c.state = closeExpired }

// addError adds err, unless it is nil, to the result of Close.
func (c *closer) addError(err error) {
	if err != nil {
		c.errs = append(c.errs, err)
	}
}

func (c *closer) addHook(stage env.Stage, fn func() error) (remove func()) {
	hooks := &c.hooks[stage]
	node := hooks.Add(fn)
	return func() { hooks.Remove(node) }
}

// nextStage returns the earliest stage that has hooks, and whether there is one.
func (c *closer) nextStage() (env.Stage, bool) {
	for stage := range env.StageCount {
		if c.hooks[stage].Len() > 0 && !c.givenUp(stage) {
			return stage, true
		}
	}
	return 0, false
}

func (c *closer) hasHooks() bool {
	_, ok := c.nextStage()
	return ok
}

func (c *closer) givenUp(stage env.Stage) bool {
	return c.runs[stage] > maxStageRepeats || c.repeatedHooks[stage] > maxRepeatedHooks
}

// refusesWatches is true from the last round of closing sockets, so that none is opened after it.
func (c *closer) refusesWatches() bool { return c.done() || c.givenUp(env.SocketsAndChildren) }

// reportStagesGivenUp adds an error for each, which names the first function that is left.
func (c *closer) reportStagesGivenUp() {
	for stage := range env.StageCount {
		if !c.givenUp(stage) {
			continue
		}
		err := fmt.Errorf("loop: Close gave up after %d rounds, as closing keeps opening something or adding a hook", c.runs[stage])
		if left := c.hooks[stage].Front(); left != nil {
			err = fmt.Errorf("%w: it did not call %v", err, traceback.CodeOf(left.Value))
		}
		c.addError(err)
	}
}

// runStage passes to call the hooks that the stage has now, newest first. It skips those that an earlier one removes.
func (c *closer) runStage(stage env.Stage, call func(func())) {
	c.waitTurns, c.drainTurns = 0, 0
	hooks := &c.hooks[stage]
	if c.runs[stage] > 0 {
		c.repeatedHooks[stage] += hooks.Len()
	}
	c.runs[stage]++
	for _, node := range slices.Backward(slices.Collect(hooks.Nodes())) {
		if hooks.Remove(node) {
			call(func() { c.addError(node.Value()) })
		}
	}
}

const (
	// maxFailedWaits is how many waits may return the same cancellation during Close before the task is unwound.
	maxFailedWaits = 1024
	// maxUnwindPanics is how often a task may recover from being unwound before it is abandoned.
	maxUnwindPanics = 128
)

// unwindSignal is the private panic with which Close ends a task.
type unwindSignal struct{}

func (unwindSignal) String() string { return errUnwound.Error() }

// unwind ends t now.
func (t *Task) unwind() {
	t.unwinding = true
	t.root.cancel()
	t.loop.resume(t)
}

// unwindAll ends the tasks now, even if one of them calls Goexit.
func unwindAll(tasks *container.List[*Task]) {
	defer func() {
		if tasks.Len() > 0 {
			unwindAll(tasks)
		}
	}()
	for tasks.Len() > 0 {
		tasks.Front().Value.unwind()
	}
}

// countCancelledWait charges a failed wait to the scope where the cancellation began,
// so that timeouts which expire inside a Shield do not add up.
func (t *Task) countCancelledWait() {
	s := t.scope
	for s.outer != nil && s.outer.cancelled {
		s = s.outer
	}
	s.failedWaits++
	if s.failedWaits == maxFailedWaits {
		t.unwinding = true
		t.raiseUnwind()
	}
}

func (t *Task) checkUnwinding() {
	if t.unwinding {
		t.raiseUnwind()
	}
}

// raiseUnwind does not return.
func (t *Task) raiseUnwind() {
	t.panics++
	if t.panics <= maxUnwindPanics {
		panic(unwindSignal{})
	}
	l, co := t.loop, t.co
	l.closer.addError(fmt.Errorf("loop: Close left a goroutine: a task keeps recovering from being unwound\n%s", debug.Stack()))
	for s := t.scope; s != nil; s = s.outer { // its deferred joins will never run
		if s.group != nil {
			unwindAll(&s.group.children)
		}
	}
	t.end(errUnwound)
	co.yield(struct{}{}) // never resumed
}
