package loopsim

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/errtree"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	simdisk "github.com/tickloop/tickloop/internal/sim/disk"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/seeded"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A process is a host's loop, sockets and open files, from one boot until it goes down.
type process struct {
	world *World
	host  *host
	loop  *loop.Loop
	inner env.Loop // the same loop, as its environment sees it
	stack *network.Stack
	files *simdisk.Session

	// These are for the loops of its pools.
	runningGuest atomic.Pointer[guest]         // the one whose turn it is
	messages     container.List[*agenda.Entry] // on their way between the loops

	dispatchSockets func() // stack.Dispatch, bound once so that a step allocates nothing

	alarm    agenda.Entry // due when the loop's earliest timer is
	stall    stall
	signals  signalTable
	queued   queueEntry
	settle   settleState
	mustStop atomic.Bool
	closing  bool
	down     bool

	downForGoroutines atomic.Bool // a copy of down that any goroutine may read
}

// boot starts a new process on h. It runs none of the user's code, so a world that
// is never run holds no goroutine.
func (w *World) boot(h *host) {
	if w.phase == ended {
		return
	}
	p := &process{world: w, host: h}
	previous := w.actAs(actor{}) // any host may restart another
	defer w.actAs(previous)
	generator := seeded.Key(h.rand.Uint64()).Rand()
	p.alarm.Fire = func() { p.wakeFor(trace.Timer) }
	p.stall.end.Fire = p.resumeIfDue
	p.stack, p.files = h.node.Boot(p.wake), h.disk.NewSession(p.wake)
	l, err := loop.New(loop.WithErrorHandler(p.report), func(c *env.Config) {
		c.Environment, c.Clock, c.Process = p, p, p
		c.Simulation, c.Name = p, h.name
		c.Rand, c.Sockets, c.Disk = generator, p.stack, p.files
		c.Signals = &p.signals
		c.UnhandledPanic, c.CheckCaller = p.failOnHandlerPanic, p.checkCaller
		if w.auditor != nil {
			c.TLSTime = w.auditor.TLSTime()
		}
	})
	if err != nil {
		w.finish(err)
		return
	}
	p.loop, p.inner = l, *loop.Local[env.Loop](l, nil)
	h.process, h.powered = p, true
	p.dispatchSockets = p.stack.Dispatch
	w.logSources.add(p)
	l.Go(p.runMain)
	p.wake()
}

func (p *process) runMain(t *loop.Task) error {
	if p.down { // it went down before its first step
		return nil
	}
	p.world.logSources.set(p)
	p.world.record(trace.Boot, p.host, 0)
	t.SetName("main")
	err := p.host.main(t, loopnet.New(p.loop))
	if p.signals.stopAfterMain && !p.closing && !p.host.isClient() {
		p.loop.Stop()
	}
	return err
}

// report is the loop's error handler. Once the process is down its tasks are
// expected to fail, so only a panic still counts.
func (p *process) report(err error) {
	_, panicked := errors.AsType[*loop.PanicError](err)
	switch {
	case panicked:
		p.failIfError(err)
	case p.down:
	case p.closing && lostOnlyUnsent(err):
	case p.files.Caused(err) && !p.host.isClient():
		p.exit()
	default:
		p.failIfError(err)
	}
}

// failOnHandlerPanic ends the run with the panic of a connection's handler or callback that no error handler took.
func (p *process) failOnHandlerPanic(err error) {
	p.world.handlerPanic = p.wrap(err)
	p.world.finish(p.world.handlerPanic)
}

// failIfError ends the run with err, unless that is nil.
func (p *process) failIfError(err error) {
	if err != nil {
		p.world.finish(p.wrap(err))
	}
}

// wrap adds the host and the time to err.
func (p *process) wrap(err error) error {
	return fmt.Errorf("loopsim: host %q at %v: %w", p.host.name, p.world.agenda.Now(), err)
}

func (p *process) wakeFor(kind trace.Kind) {
	p.world.record(kind, p.host, 0)
	p.wake()
}

// wake puts the process in the run queue, unless it is down or stalled.
func (p *process) wake() {
	if !p.down && !p.stalled() {
		p.world.queue.add(p)
	}
}

// reschedule puts the process in the run queue if it has work. Otherwise it sets
// the alarm for the loop's earliest timer, if there is one.
func (p *process) reschedule() {
	if p.down || p.stalled() {
		return
	}
	w := p.world
	wait := p.inner.UntilWork()
	if wait == 0 || p.stack.Ready() || p.files.Ready() || p.mustStop.Load() {
		w.queue.add(p)
		return
	}
	w.queue.remove(p)
	if p.inner.Settling() {
		w.settlers.add(p)
	}
	if wait != agenda.Never {
		w.agenda.Set(&p.alarm, w.agenda.After(p.host.clock.worldWait(w.agenda.Now(), wait)))
	} else {
		w.agenda.Cancel(&p.alarm)
	}
}

// unschedule takes the process out of the run queue, and cancels its alarm.
func (p *process) unschedule() {
	p.world.queue.remove(p)
	p.world.agenda.Cancel(&p.alarm)
}

// A stall is the state of a process that may not run. The script's stalls and a
// storm's are kept apart, so that a storm can end its own and leave the others.
type stall struct {
	until   time.Duration   // when the script's stalls end
	byStorm int             // how many of a storm's are in effect
	end     agenda.Entry    // due at until
	waiting []*agenda.Entry // to be fired when the process resumes
}

// stallUntilResumed begins a storm's stall, which is expected to last for d.
func (p *process) stallUntilResumed(d time.Duration) (resume func()) {
	p.world.record(trace.Stall, p.host, int64(d))
	p.stall.byStorm++
	p.unschedule()
	return func() {
		p.stall.byStorm--
		p.resumeIfDue()
	}
}

func (p *process) stalled() bool { return p.stall.byStorm > 0 || p.world.agenda.Now() < p.stall.until }

// afterStall has e fired when the process, which must be stalled, resumes.
func (p *process) afterStall(e *agenda.Entry) { p.stall.waiting = append(p.stall.waiting, e) }

// resumeIfDue lets the process run again, unless another stall is still in effect.
func (p *process) resumeIfDue() {
	if p.down || p.stalled() {
		return
	}
	p.stack.Resumed()
	p.wakeFor(trace.Resume)
	for _, e := range p.stall.waiting {
		p.world.agenda.Set(e, p.world.agenda.Now())
	}
	p.stall.waiting = nil
}

// terminate ends the process and leaves its host idle.
func (p *process) terminate() {
	p.disconnect()
	p.host.node.Kill()
	p.closeUnlessStepping()
}

// exit ends a process that has given up because of a fault of its disk.
func (p *process) exit() {
	p.world.record(trace.Exit, p.host, 0)
	p.terminate()
	p.world.restartAfterExit(p.host)
}

// stop closes the loop while it can still reach the network and the disk. No time passes meanwhile.
func (p *process) stop() {
	p.world.record(trace.Stop, p.host, 0)
	p.files.SkipLatency()
	for _, err := range splitJoined(p.loop.Close()) {
		p.report(err) // one by one, so that none hides another
	}
	if !p.down { // a deferred call may have ended it
		p.terminate()
	}
}

// lostOnlyUnsent reports whether err says no more than that a stopping process has dropped unsent bytes, maybe
// beside the cancellation of a pool. They are lost as in a Kill. Only the world's lack of a close timeout has dropped them.
func lostOnlyUnsent(err error) bool {
	dropped := false
	return errtree.EveryLeaf[*loop.PanicError](err, func(leaf error) bool {
		dropped = dropped || droppedUnsent(leaf)
		return droppedUnsent(leaf) || leaf == context.Canceled
	}) && dropped
}

// droppedUnsent reports whether err is package loopnet's count of the bytes that a closing loop dropped.
func droppedUnsent(err error) bool {
	_, ok := err.(interface{ DroppedUnsent() })
	return ok
}

// splitJoined undoes errors.Join.
func splitJoined(err error) []error {
	switch joined := err.(type) {
	case nil:
		return nil
	case interface{ Unwrap() []error }:
		return joined.Unwrap()
	default:
		return []error{err}
	}
}

// disconnect takes the process out of the schedule, and away from the disk.
func (p *process) disconnect() {
	p.down, p.host.process = true, nil
	p.downForGoroutines.Store(true)
	p.unschedule()
	p.world.agenda.Cancel(&p.stall.end)
	p.files.End()
}

// closeUnlessStepping leaves a loop that is in the middle of its turn to World.step.
func (p *process) closeUnlessStepping() {
	if p != p.world.stepping {
		p.close()
	}
}

func (p *process) close() {
	previous := p.world.actAs(actor{process: p})
	defer p.world.actAs(previous)
	p.failIfError(p.loop.Close())
}

// A process is the environment of its loop. The world steps the
// loop and moves its clock, so nothing here waits in real time.
var (
	_ env.Environment = (*process)(nil)
	_ env.Clock       = (*process)(nil)
)

// These bound the work of a closing loop. They replace the close timeout, which is
// measured in real time. A host that stops gets more than one that is down, because
// its work still counts: it may be flushing a long queue to its disk.
const (
	maxCloseTurns    = 1 << 10
	maxStopTurns     = 1 << 16
	maxStopFileCalls = 1 << 20
)

func (p *process) Elapsed() time.Duration { return p.host.clock.read(p.world.agenda.Now()) }

// Wait reports quiet, which ends a task's Settle, only once the whole world is. A closing loop cannot wait for that.
func (p *process) Wait(time.Duration) (quiet bool) {
	return p.inner.PollWatches() && (p.settle.allowed || p.closing)
}

func (p *process) Dispatch() {
	if p.stack.HasEntries() {
		p.inner.Call(p.dispatchSockets)
	}
	p.files.Dispatch()
	p.inner.DispatchWatches()
}

func (p *process) Wake() {
	p.world.queue.notify(p)
	p.world.pacer.wake()
}

func (p *process) WorkAdded() { p.world.queue.notify(p) }

// StopRequested has the world close the loop when its turn ends. The client must stay up.
func (p *process) StopRequested() { p.mustStop.Store(!p.host.isClient()) }

func (*process) SkipsIdleTime() bool { return true }

func (p *process) BeginClose(time.Duration) {
	p.closing = true
	p.deliverMessages()
}

// CloseExpired gives a closing loop only the turns that need no time to pass.
func (p *process) CloseExpired(turns int) bool {
	p.Settle() // if it is stopping, its goroutines get as far as they can
	if p.down && turns >= maxCloseTurns || turns >= maxStopTurns || p.files.InstantCalls() >= maxStopFileCalls {
		return true
	}
	return !p.inner.Runnable() && !p.inner.Settling() && !p.stack.Ready()
}

func (*process) EndClose() {}

// jobDelay passes before a helper job runs, and again before its result arrives.
var jobDelay = network.Span{Min: 10 * time.Microsecond, Max: time.Millisecond}

// StartJob runs a helper job on the world's own goroutine, after a seeded delay.
func (p *process) StartJob(run, deliver func()) {
	p.afterJobDelay(trace.JobRun, func() {
		previous := p.world.actAs(actor{process: p, inJob: true})
		run()
		p.world.actAs(previous)
		p.afterJobDelay(trace.JobResult, deliver)
	})
}

// DropJobs reports that a closing loop need not wait: the jobs of a process end with it.
func (*process) DropJobs() bool { return true }

// afterJobDelay calls fn after a job's delay and any stall, unless the process has crashed by then.
func (p *process) afterJobDelay(kind trace.Kind, fn func()) {
	if p.down {
		return
	}
	w, entry := p.world, new(agenda.Entry)
	entry.Fire = func() {
		switch {
		case p.down:
		case p.stalled():
			p.afterStall(entry)
		default:
			w.record(kind, p.host, 0)
			fn()
		}
	}
	w.agenda.Set(entry, w.agenda.After(jobDelay.Draw(p.host.rand)))
}

// A process is also what the libraries see as theirs, and hosts the goroutines of loopstd.Run.
var _ env.Process = (*process)(nil)

func (p *process) Down() bool { return p.downForGoroutines.Load() }

func (p *process) Admit() (release func(), err error) {
	return func() {}, p.world.pacer.admitGoroutines()
}

// Settle waits until goroutines are blocked, unless the process is down: a crash waits for nobody.
func (p *process) Settle() {
	if !p.down {
		p.world.pacer.settle()
	}
}

// ReportLeft does nothing, since goroutines may outlive their process. The bubble reports those that never end.
func (*process) ReportLeft(error) {}

func (p *process) ReportLatePanic(err error) { p.world.pacer.failFromGoroutine(err) }
