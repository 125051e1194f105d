package loopsim

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A phase is a stage in the life of a World.
type phase uint8

const (
	building phase = iota
	running
	ended
)

// Run runs script on the host "client", once every other host has had its first
// step, and runs the world until script returns. It never waits in real time.
//
// It returns script's error, or what ended the run sooner: a failure on any
// host, a broken invariant, a limit ([ErrLimit]), or a world with nothing left to
// do (loop.ErrDeadlock). However it ends, even by a panic or t.Fatal, it closes
// every host as Crash does, except that the disks lose nothing. A world runs once;
// after that Run fails with loop.ErrClosed.
//
// A panic in a connection's handler or callback is a failure, unless loopnet.WithErrorHandler
// takes it. So is a world that takes no step for TICKLOOP_STALL (10s) of real time, because
// its code blocks. That error has the seed, the host and the stack. The blocked
// goroutine is left behind, and the world must not be used again.
func (w *World) Run(script func(*loop.Task, *loopnet.Network) error) error {
	misuse.MustHaveFunc("loopsim: Run", script != nil)
	switch w.phase {
	case running:
		return fmt.Errorf("loopsim: Run: %w", loop.ErrRunning)
	case ended:
		return fmt.Errorf("loopsim: Run: the world has run already: %w", loop.ErrClosed)
	}
	return w.runWatched(func() (err error) {
		w.whileRunning(func() { err = w.run(script) })
		return err
	})
}

func (w *World) run(script func(*loop.Task, *loopnet.Network) error) (err error) {
	w.pacer.beginRun()
	w.phase = running
	defer w.pacer.endRun()
	returned := false
	if w.auditor != nil {
		w.auditor.BeginRun()
		defer func() { w.endAudit(returned) }()
	}
	defer func() {
		if traceErr := w.log.Close(); traceErr != nil {
			w.finish(fmt.Errorf("loopsim: writing the trace: %w", traceErr))
		}
		err = w.err
	}()
	defer w.shutDown()

	w.bootClient(script)
	w.takeFirstSteps()
	for !w.finished && w.abandoned.Load() == nil {
		switch p := w.queue.pick(w.scheduleRand); {
		case p == nil:
			if !w.idleChecksFindWork() && !w.releaseSettler() {
				w.pacer.advance()
			}
		case w.steps >= w.limits.steps:
			w.failWithDump(fmt.Errorf("%w: %d steps (SetLimits changes that)", ErrLimit, w.limits.steps))
		default: // not step, as each frame above a task's wait costs a mispredicted return
			w.beginStep(p)
			w.endStep(p, p.loop.RunOnce())
		}
	}
	returned = true
	return nil
}

func (p *process) WhenIdle(fn func()) (remove func()) {
	checks := &p.world.idleChecks
	node := checks.Add(fn)
	return func() { checks.Remove(node) }
}

// idleChecksFindWork calls the functions given to WhenIdle, and reports whether a loop has been notified.
func (w *World) idleChecksFindWork() bool {
	if w.idleChecks.Len() == 0 {
		return false
	}
	for check := range w.idleChecks.All() {
		check()
	}
	return w.queue.anyNotified.Load()
}

func (w *World) bootClient(script func(*loop.Task, *loopnet.Network) error) {
	client := w.hosts[0]
	client.main = func(t *loop.Task, n *loopnet.Network) error {
		err := script(t, n)
		if w.phase == running {
			w.finish(err)
		}
		return nil
	}
	w.boot(client)
}

func (w *World) takeFirstSteps() {
	others := slices.Clone(w.hosts[1:])
	w.scheduleRand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	for _, h := range others {
		if p := h.process; p != nil && !p.stalled() && !w.finished {
			w.step(p)
		}
	}
}

// step gives p one turn, and checks the invariants.
func (w *World) step(p *process) {
	w.beginStep(p)
	w.endStep(p, p.loop.RunOnce())
}

func (w *World) beginStep(p *process) {
	w.steps++
	w.log.RecordStep(w.agenda.Now(), p.host.node.ID)
	w.stepping = p
	w.actAs(actor{process: p})
}

// endStep takes the error of the turn.
func (w *World) endStep(p *process, err error) {
	p.failIfError(err)
	if p.mustStop.Load() && !p.down {
		p.stop()
	}
	w.stepping, w.actor, p.settle.allowed = nil, actor{}, false
	if p.down {
		p.close()
	}
	w.pacer.settle()
	p.reschedule()
	for _, check := range w.invariants {
		if err := check(); err != nil {
			w.finish(fmt.Errorf("loopsim: invariant broken at %v, after a step of host %q: %w", w.agenda.Now(), p.host.name, err))
		}
	}
	w.pacer.endStep()
}

// finish ends the run. If err is not nil, it becomes part of Run's result.
func (w *World) finish(err error) {
	w.finished = true
	if w.err == nil {
		w.err = err
	} else if err != nil {
		w.err = errors.Join(w.err, err)
	}
}

// shutDown closes every host. It defers each close, so that the others still
// happen if one calls runtime.Goexit.
func (w *World) shutDown() {
	w.phase, w.actor = ended, actor{}
	if p := w.stepping; p != nil && p.down { // it went down during its own step, which never ended
		defer p.close()
	}
	for _, h := range slices.Backward(w.hosts) {
		if !h.powered {
			continue
		}
		if p := h.powerOff(); p != nil {
			defer p.close()
		}
	}
}

// The runQueue is the set of processes that have work at the present instant.
type runQueue struct {
	ready []*process

	// A loop that is given work between its steps, maybe by another goroutine, is listed here.
	anyNotified atomic.Bool
	mu          sync.Mutex
	notified    []*process
}

// A queueEntry is the part of a process that belongs to the runQueue.
type queueEntry struct {
	index    int // in ready, counted from 1; zero if it is not there
	notified atomic.Bool
}

func (q *runQueue) has(p *process) bool { return p.queued.index != 0 }

func (q *runQueue) add(p *process) {
	if !q.has(p) {
		q.ready = append(q.ready, p)
		p.queued.index = len(q.ready)
	}
}

func (q *runQueue) remove(p *process) {
	if i := p.queued.index; i != 0 {
		last := q.ready[len(q.ready)-1]
		q.ready[i-1], last.queued.index = last, i
		q.ready, p.queued.index = q.ready[:len(q.ready)-1], 0
	}
}

// pick returns one of the processes, which stays in the queue, or nil if there is none.
func (q *runQueue) pick(r *rand.Rand) *process {
	if q.anyNotified.Load() {
		q.rescheduleNotified()
	}
	switch len(q.ready) {
	case 0:
		return nil
	case 1:
		return q.ready[0]
	default:
		return q.ready[r.IntN(len(q.ready))]
	}
}

// notify has p rescheduled before the next pick. Any goroutine may call it.
func (q *runQueue) notify(p *process) {
	if p.queued.notified.Swap(true) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.notified = append(q.notified, p)
	q.anyNotified.Store(true)
}

func (q *runQueue) rescheduleNotified() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.notified) > 1 { // the order in which goroutines arrived must not count
		slices.SortFunc(q.notified, func(a, b *process) int { return cmp.Compare(a.host.node.ID, b.host.node.ID) })
	}
	for _, p := range q.notified {
		p.queued.notified.Store(false)
		p.reschedule()
	}
	q.notified = q.notified[:0]
	q.anyNotified.Store(false)
}

var errNoBubble = errors.New("goroutines cannot follow a world's time unless the world runs inside World.Bubble")

// A pacer moves a world's time, and keeps the world in step with any goroutines that share that time.
type pacer interface {
	// beginRun and endRun bracket World.Run.
	beginRun()
	endRun()
	// settle waits until every goroutine is blocked.
	settle()
	// endStep follows each step and its invariants.
	endStep()
	// advance moves time to whatever happens next. Every host must be idle.
	advance()
	// wake ends an advance early, as a host has been given work. Any goroutine may call it.
	wake()
	// waitsForGoroutines reports whether Run is blocked, so that only goroutine code can be running. Any goroutine may call it.
	waitsForGoroutines() bool
	// hasWaiters reports whether a call of Do is waiting for the hosts to become idle.
	hasWaiters() bool
	// admitGoroutines fails if goroutine code cannot share the world's time.
	admitGoroutines() error
	// failFromGoroutine fails the run or, if that has ended, the test. Any goroutine may call it.
	failFromGoroutine(error)
}

// An agendaPacer is the pacer of a world outside a bubble, where only the agenda can make anything happen.
type agendaPacer struct{ world *World }

func (agendaPacer) beginRun() {}
func (agendaPacer) endRun()   {}
func (agendaPacer) settle()   {}
func (agendaPacer) endStep()  {}
func (agendaPacer) wake()     {}

func (agendaPacer) waitsForGoroutines() bool { return false }
func (agendaPacer) hasWaiters() bool         { return false }
func (agendaPacer) admitGoroutines() error   { return errNoBubble }
func (agendaPacer) failFromGoroutine(error)  {}

func (p agendaPacer) advance() {
	w := p.world
	switch next, ok := w.agenda.Next(); {
	case !ok:
		w.failWithDump(fmt.Errorf("loopsim: %w: the script is waiting, and nothing is left to wake it", loop.ErrDeadlock))
	case next > w.limits.time:
		w.failWithDump(w.timeLimitError())
	default:
		if w.auditor != nil {
			w.auditor.Move(next)
		}
		w.agenda.Advance()
	}
}

func (w *World) timeLimitError() error {
	return fmt.Errorf("%w: %v of virtual time (SetLimits changes that)", ErrLimit, w.limits.time)
}

// maxDumpedHosts bounds the hosts that one error describes.
const maxDumpedHosts = 16

// ErrLimit is matched by Run's error when a run reaches one of the limits of
// SetLimits. That error's text has the last events, and each host's tasks and callbacks.
var ErrLimit = errors.New("loopsim: the run reached its limit")

type limits struct {
	steps int
	time  time.Duration
}

var defaultLimits = limits{steps: 10_000_000, time: 365 * 24 * time.Hour}

// SetLimits sets how many steps, and how much virtual time, a run may take in
// all. A step is one turn of one host. The defaults are 10,000,000 and 365 days.
func (w *World) SetLimits(steps int, virtual time.Duration) {
	if steps <= 0 || virtual <= 0 {
		panicMisuse("SetLimits", "the limits must be positive, not %d and %v", steps, virtual)
	}
	w.limits = limits{steps, virtual}
}

// failWithDump ends a run that would not end by itself. The error describes the last events and the hosts.
func (w *World) failWithDump(cause error) {
	var b strings.Builder
	fmt.Fprintf(&b, "at %v, after %d steps; the last events:\n%s%s", w.agenda.Now(), w.steps, w.log.Recent(), w.log.Hazards())
	dumped := 0
	for i, h := range w.hosts {
		// A host that has work may be the one that spins, so as many again of those are described.
		if p := h.process; i < maxDumpedHosts || p != nil && w.queue.has(p) && dumped < 2*maxDumpedHosts {
			dumped++
			h.dump(&b)
		}
	}
	if left := len(w.hosts) - dumped; left > 0 {
		fmt.Fprintf(&b, "\nand %d more hosts\n", left)
	}
	w.finish(fmt.Errorf("%w\n%s", cause, &b))
}

func (h *host) dump(b *strings.Builder) {
	p, state := h.process, "is idle"
	switch {
	case p == nil:
		fmt.Fprintf(b, "\nhost %q is down\n", h.name)
		return
	case p.stall.byStorm > 0:
		state = "is stalled by a storm"
	case p.stalled():
		state = fmt.Sprintf("is stalled until %v", p.stall.until)
	case p.world.queue.has(p):
		state = "has work"
	}
	fmt.Fprintf(b, "\nhost %q %s\n", h.name, state)

	// Dump lists timers and queued callbacks only when the loop itself calls it, so the
	// host takes one more step if it may run.
	dump := func() { p.loop.Dump(b) }
	if !p.stalled() && p.loop.Post(dump) == nil {
		p.world.step(p)
	} else {
		dump()
	}
}
