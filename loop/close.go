package loop

import (
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/container"
)

const (
	// maxDrainTurns bounds the turns that Close gives to callbacks that keep queueing others.
	maxDrainTurns = 128
	// maxSimulatedCloseTurns stands in for the close timeout where real time must not count.
	maxSimulatedCloseTurns = 1024
)

// The closer holds the progress of Close, which a Goexit can interrupt.
type closer struct {
	timeout time.Duration
	hooks   container.List[func() error]
	errs    []error

	begun    bool // callback timers are off, and new tasks start cancelled
	sealed   bool // no more waiting, and no new task or job
	finished bool
	alarm    *time.Timer
	expired  atomic.Bool
}

// OnClose has Close call fn once the tasks have ended, newest first, and return
// its error. To wait for something, fn may start a task that uses Shield; Close
// runs it, and then any function that was added meanwhile.
func (l *Loop) OnClose(fn func() error) (remove func()) {
	mustHaveFunc("OnClose", fn != nil)
	node := l.closer.hooks.Add(fn)
	return func() { l.closer.hooks.Remove(node) }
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
		if ran && !returned && !l.closer.finished { // a Goexit in the user's code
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
func (l *Loop) Closed() bool { return l.closer.finished }

func (l *Loop) shutDown() error {
	c := &l.closer
	if !c.begun {
		l.beginClose()
	}
	for {
		l.outwait(&l.tasks.count)
		if c.hooks.Len() > 0 {
			l.runCloseHooks()
			continue
		}
		l.helpers.cancelAll()
		if l.sim == nil {
			l.outwait(&l.gauges.jobs)
		}
		l.drain()
		if l.tasks.count.Load() == 0 && c.hooks.Len() == 0 {
			return l.finishClose()
		}
	}
}

func (l *Loop) beginClose() {
	c := &l.closer
	c.begun = true
	l.inbox.refuse(false)
	if l.sim == nil {
		c.alarm = time.AfterFunc(c.timeout, func() {
			c.expired.Store(true)
			l.nudge()
		})
	}
	for _, tm := range l.timers.pendingTimers() {
		if tm.key.tag&forTask == 0 {
			tm.Cancel()
		}
	}
	for t := range l.tasks.top.All() {
		t.root.cancel()
	}
	l.helpers.cancelAll()
	l.turn(pace{until: never, noWait: true})
}

// outwait turns until count is zero or time is up, and then unwinds the tasks that remain.
func (l *Loop) outwait(count *atomic.Int64) {
	c := &l.closer
	for turns := 0; count.Load() > 0; turns++ {
		if c.expired.Load() || l.sim != nil && (turns == maxSimulatedCloseTurns || !l.sim.Runnable()) {
			c.sealed = true
			for l.tasks.top.Len() > 0 {
				l.unwind(l.tasks.top.Front().Value)
			}
			return
		}
		l.turn(pace{until: never})
	}
}

// runCloseHooks runs the hooks that are there now, unless an earlier one removes them.
func (l *Loop) runCloseHooks() {
	c := &l.closer
	var batch []*container.Node[func() error]
	for node := range c.hooks.Nodes() {
		batch = append(batch, node)
	}
	for i := len(batch) - 1; i >= 0; i-- {
		if node := batch[i]; c.hooks.Remove(node) {
			l.call(func() { c.errs = append(c.errs, node.Value()) })
		}
	}
}

func (l *Loop) drain() {
	for turns := 0; l.hasWork() && turns < maxDrainTurns; turns++ {
		l.turn(pace{until: never, noWait: true})
	}
}

func (l *Loop) finishClose() error {
	c := &l.closer
	c.sealed = true
	l.inbox.refuse(true)
	for l.inbox.hasMail() {
		l.runPosted()
	}
	l.helpers.cancelAll()
	if l.sim == nil { // a world just drops its jobs
		c.alarm.Stop()
		c.errs = append(c.errs, l.helpers.leftovers()...)
	}
	c.finished = true
	l.ready = readyQueue{}
	l.watchdog.stop()
	if fake := l.clock.fake; fake != nil {
		fake.loop.Store(nil)
	}
	return join(append(c.errs, l.io.close())...)
}
