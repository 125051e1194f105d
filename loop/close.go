package loop

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/container"
)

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

// A closeState is a stage in closing a loop. Each is followed only by later ones.
type closeState uint8

const (
	notClosing   closeState = iota
	closeBegun              // callback timers are off, and new tasks start cancelled
	closeExpired            // Close waits no longer, and no new task or job starts
	closeDone
)

// The closer holds the progress of Close, which must survive a Goexit in the user's code.
type closer struct {
	state   closeState
	timeout time.Duration
	hooks   container.List[func() error]
	errs    []error
}

func (c *closer) begun() bool   { return c.state >= closeBegun }
func (c *closer) expired() bool { return c.state >= closeExpired }
func (c *closer) done() bool    { return c.state == closeDone }

// begin returns the close timeout, and whether this is the first call.
func (c *closer) begin() (timeout time.Duration, first bool) {
	first, c.state = !c.begun(), max(c.state, closeBegun)
	return c.timeout, first
}

func (c *closer) expire() { c.state = closeExpired }

// finish returns the errors that were recorded, and more.
func (c *closer) finish(more ...error) error {
	c.state = closeDone
	return join(append(c.errs, more...)...)
}

// record adds to the result of Close.
func (c *closer) record(errs ...error) { c.errs = append(c.errs, errs...) }

func (c *closer) addHook(fn func() error) (remove func()) {
	node := c.hooks.Add(fn)
	return func() { c.hooks.Remove(node) }
}

func (c *closer) hasHooks() bool { return c.hooks.Len() > 0 }

// runHooks passes to call the hooks that are there now, newest first. It skips those that an earlier one removes.
func (c *closer) runHooks(call func(func())) {
	for _, node := range slices.Backward(slices.Collect(c.hooks.Nodes())) {
		if c.hooks.Remove(node) {
			call(func() { c.record(node.Value()) })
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
	l.closer.record(fmt.Errorf("loop: Close left a goroutine: a task keeps recovering from being unwound\n%s", debug.Stack()))
	for s := t.scope; s != nil; s = s.outer { // its deferred joins will never run
		if s.group != nil {
			unwindAll(&s.group.children)
		}
	}
	t.end(errUnwound)
	co.yield(struct{}{}) // never resumed
}
