package loopsim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/loopenv"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	simdisk "github.com/tickloop/tickloop/internal/sim/disk"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/seeded"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A host is a machine. It runs one process at a time, and outlives them all.
type host struct {
	name     string
	main     func(*loop.Task, *loopnet.Network) error
	node     *network.Node
	rand     *rand.Rand // seeds the loop of each boot, and draws the delays of jobs
	clock    hostClock
	disk     *hostDisk
	powered  bool
	heldDown int      // how many faults of storms keep it down
	process  *process // nil while it is down
}

// A process is a host's loop, sockets and open files, from one boot until it goes down.
type process struct {
	world *World
	host  *host
	loop  *loop.Loop
	inner env.Loop // the same loop, as its environment sees it
	rand  *rand.Rand
	stack *network.Stack
	files *simdisk.Session

	dispatchSockets func() // stack.Dispatch, bound once so that a step allocates nothing

	alarm    agenda.Entry // due when the loop's earliest timer is
	stall    stall
	queued   queueEntry
	mustStop atomic.Bool
	down     bool

	downForGoroutines atomic.Bool // a copy of down that any goroutine may read
}

func (w *World) addHost(name string, main func(*loop.Task, *loopnet.Network) error) *host {
	node, err := w.net.AddNode(name)
	if err != nil {
		misuse("Host", "%q: %v", name, err)
	}
	h := &host{name: name, main: main, node: node, clock: hostClock{scriptRate: 1}}
	h.rand = w.newHostRand(h, forProcess)
	h.disk = w.newDisk(h)
	w.hosts = append(w.hosts, h)
	return h
}

func (h *host) isClient() bool { return h.name == clientName }

func (w *World) find(caller, name string) *host {
	node := w.net.Node(name)
	if node == nil {
		misuse(caller, "no host is named %q", name)
	}
	return w.hosts[node.ID]
}

// boot starts a new process on h. It runs none of the user's code, so a world that
// is never run holds no goroutine.
func (w *World) boot(h *host) {
	if w.phase == ended {
		return
	}
	p := &process{world: w, host: h, rand: seeded.Key(h.rand.Uint64()).Rand()}
	p.alarm.Fire = func() { p.wakeFor(trace.Timer) }
	p.stall.end.Fire = p.resumeIfDue
	l, err := loop.New(loopenv.With(p), loop.WithErrorHandler(p.report))
	if err != nil {
		w.fail(err)
		return
	}
	p.loop, p.stack, h.process = l, h.node.Boot(l, p.wake), p
	p.files, h.powered = h.disk.NewSession(p.wake), true
	p.dispatchSockets = p.stack.Dispatch
	w.logSources.set(logSource{h.name, l.Clock()})
	l.Go(p.runMain)
	p.wake()
}

func (p *process) runMain(t *loop.Task) error {
	if p.down { // it went down before its first step
		return nil
	}
	p.world.record(trace.Boot, p.host, 0)
	t.SetName("main")
	return p.host.main(t, loopnet.New(p.loop))
}

// report is the loop's error handler. Once the process is down its tasks are
// expected to fail, so only a panic still counts.
func (p *process) report(err error) {
	switch _, panicked := errors.AsType[*loop.PanicError](err); {
	case panicked:
		p.fail(err)
	case p.down:
	case p.files.Caused(err) && !p.host.isClient():
		p.exit()
	default:
		p.fail(err)
	}
}

func (p *process) fail(err error) {
	if err != nil {
		p.world.fail(fmt.Errorf("loopsim: host %q at %v: %w", p.host.name, p.world.agenda.Now(), err))
	}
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
	wait, hasTimer := p.loop.NextTimeout()
	if hasTimer && wait == 0 || p.inner.Runnable() || p.stack.Ready() || p.files.Ready() || p.mustStop.Load() {
		w.queue.add(p)
		return
	}
	w.queue.remove(p)
	if hasTimer && wait != agenda.Never {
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
