package loop

import (
	"context"
	"runtime"
	"time"

	"github.com/tickloop/tickloop/internal/misuse"
)

// maxClosingTurns bounds the turns that RunFor spends at its last instant, so
// that work which re-queues itself there cannot keep it from returning.
const maxClosingTurns = 1 << 16

// Run runs the loop until Stop, and returns nil, or until ctx ends, and returns
// its error. With no error handler, an error that nobody receives ends it too.
// The turn in progress is always finished, and the loop can be run again.
func (l *Loop) Run(ctx context.Context) error {
	return l.run(nil, func() error {
		defer l.attach(ctx)()
		var err error
		l.goesOn = func() bool { return ctx.Err() == nil }
		l.drive(runMode{until: never}, func(turnResult) bool {
			if l.takeStop() || l.errors.pending() {
				return false
			}
			err = ctx.Err()
			return err == nil
		})
		return err
	})
}

// RunTask runs the loop until main, a new task, has ended, and returns its
// error. Other tasks stay as they are. The end of ctx cancels main.
//
// Stop, an error that nobody receives and a deadlock also cancel main. RunTask
// then waits for it, and returns ErrStopped, that error or ErrDeadlock, joined
// with any failure of main's own.
//
// From then on, a task that is ending and stays in one file call for the close timeout is
// unwound as by Close, which names the call. Other clean-up may take as long as it needs.
func (l *Loop) RunTask(ctx context.Context, main func(*Task) error) error {
	misuse.MustHaveFunc("loop: RunTask", main != nil)
	return l.run(nil, func() error {
		defer l.attach(ctx)()
		m := l.newGoTask(main)
		m.expected = true
		defer func() { m.expected = m.done }() // a deadlock or Goexit may leave main running
		l.start(&m.task, m, nil)

		var cause error
		var stopped, deadlocked bool
		var calls stuckWatch
		defer calls.stop()
		l.goesOn = func() bool { return !m.done && cause == nil && ctx.Err() == nil }
		l.drive(runMode{until: never, detectDeadlock: true}, func(last turnResult) bool {
			if l.takeStop() && !stopped {
				stopped, cause = true, join(cause, ErrStopped)
			}
			if m.done {
				return false
			}
			if last == stuck && !l.hasWork() { // a Post may have come just after the poll gave up
				if deadlocked { // cancelling main did not end the deadlock
					return false
				}
				deadlocked, cause = true, join(cause, l.deadlockError())
			}
			if cause != nil || l.errors.pending() || ctx.Err() != nil {
				m.Cancel()
				calls.start(&m.task)
			}
			return true
		})
		switch {
		case !m.task.IsCancellation(m.err):
			return join(cause, m.err)
		case cause != nil || l.errors.pending():
			return cause // run adds the pending errors
		default:
			return withContextError(ctx, m.err)
		}
	})
}

// RunFor runs the loop until its clock has moved by d, and fires what is due at
// that instant too. On a paused clock it steps from deadline to deadline by the
// rules of autojump, whether or not that is on. Stop ends it with ErrStopped.
//
// On a paused clock RunFor(0) runs all that follows from the present instant, and so is the call to make
// after [FakeClock.Advance]. It waits for file calls and for bytes between the loop's own sockets, but not
// for a helper job, a child or a hold. Work that never ends is left after 65,536 turns at the last instant.
func (l *Loop) RunFor(d time.Duration) error {
	return l.run(nil, func() error {
		end := min(l.clock.now().add(d), latest)
		for turnsAtEnd, over := 0, false; ; {
			if l.takeStop() {
				return ErrStopped
			}
			if over || l.errors.pending() { // run returns the errors
				return nil
			}
			now := l.clock.now()
			result := l.turn(runMode{until: end, stepping: true})
			if now >= end {
				turnsAtEnd++
				behind := l.input.catchingUp && l.timers.next() <= end
				over = result == stuck || turnsAtEnd == maxClosingTurns || !behind && (now > end || !l.clock.paused())
			}
		}
	})
}

// RunOnce runs one turn, which first waits if nothing is ready. On a paused
// clock it waits only for a grace period or for something busy, and without
// autojump not at all. After a Stop it takes no turn, and returns nil.
func (l *Loop) RunOnce() error {
	return l.run(nil, func() error {
		if !l.takeStop() && !l.errors.pending() {
			l.drive(runMode{until: never, once: true}, nil) // not turn, whose frame would stay; see drive
			l.takeStop()
		}
		return nil
	})
}

// Stop ends the running Run call after its current turn, or else the next one
// before its first. Any goroutine may call it.
func (l *Loop) Stop() {
	l.stopping.Store(true)
	l.env.StopRequested()
	l.inbox.wake()
}

// takeStop reports whether Stop was called. Only a Run method that acts on a Stop clears it, so none is lost.
func (l *Loop) takeStop() bool { return l.stopping.Load() && l.stopping.Swap(false) }

// run calls drive with the loop marked as running. Only a guest, taking a turn of its own loop, passes
// itself as by: to any other caller that loop is running until it has closed.
//
// Tracebacks must show this frame: see taskFrame.
//
//go:noinline
func (l *Loop) run(by *guest, drive func() error) error {
	if by != l.guest || !l.state.CompareAndSwap(stateIdle, stateRunning) {
		if l.state.Load() == stateClosed {
			return ErrClosed
		}
		return ErrRunning
	}
	l.gauges.usage.begin(atWork)
	defer l.leave() // also on Goexit
	l.inbox.clearWake()
	err := drive()
	runtime.KeepAlive(l)
	if l.errors.pending() {
		err = join(l.errors.take(), err)
	}
	return err
}

func (l *Loop) leave() {
	l.tasks.current, l.goesOn = nil, nil
	if pool := &l.tasks.pool; pool.idle.Len() > 0 { // this saves a world a call in each step
		pool.drain()
	}
	l.timers.putBackDue()
	l.gauges.usage.begin(notRunning)
	if l.closer.done() {
		l.state.Store(stateClosed)
	} else {
		l.state.Store(stateIdle)
	}
}

// attach gives ctx's values to tasks, and wakes the loop when ctx ends.
func (l *Loop) attach(ctx context.Context) (detach func() bool) {
	l.values = context.WithoutCancel(ctx)
	return context.AfterFunc(ctx, l.inbox.wake)
}
