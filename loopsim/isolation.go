package loopsim

import (
	"fmt"
	"sync"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/traceback"
)

// All hosts share one address space and one goroutine, so a host could do what no
// real machine can. This file knows whose code is running, and refuses such things.

// An actor is whoever has the world's goroutine. The zero value is the world itself, which includes its invariants and Do.
type actor struct {
	process *process
	inJob   bool // it runs a helper job, which in production has a goroutine of its own
}

// actAs makes a the actor, and returns the one before it for the caller to restore.
func (w *World) actAs(a actor) (previous actor) {
	previous, w.actor = w.actor, a
	if a.process != nil && a.process != w.lastActor.Load() {
		w.lastActor.Store(a.process)
	}
	return previous
}

// checkCaller is the env.Config.CheckCaller of p's loop.
func (p *process) checkCaller() bool {
	w := p.world
	if w.pacer.waitsForGoroutines() || w.actor.inJob {
		return false
	}
	caller := w.actor.process
	if caller != nil && caller.host != p.host && !caller.host.isClient() && !p.host.isClient() {
		panic(fmt.Sprintf("loopsim: host %q made a call that belongs to the loop of host %q, which no real machine can; "+
			"send a message over the network, or make the call from the script", caller.host.name, p.host.name))
	}
	return true
}

// runningWorlds is the set of worlds that are inside Run.
var runningWorlds sync.Map

func init() { env.CheckRealLoop = refuseLoopOnHost }

// whileRunning calls run so that refuseLoopOnHost can recognise the world's code.
func (w *World) whileRunning(run func()) {
	runningWorlds.Store(w, nil)
	defer runningWorlds.Delete(w)
	traceback.Mark(traceback.Address(w), run)
}

// refuseLoopOnHost fails if the caller is a task, a callback or a helper job of a host.
// Other goroutines, those in a world's bubble included, may have loops of their own.
func refuseLoopOnHost() error {
	caller := sync.OnceValue(traceback.Own)
	for key := range runningWorlds.Range {
		if p := key.(*World).processOf(caller()); p != nil {
			return fmt.Errorf("loop: New on host %q of a simulated world: the loop would run on real time, and on the real "+
				"network and disk; use the host's own loop, or package looppool for more of them", p.host.name)
		}
	}
	return nil
}

// processOf returns the process whose code the calling goroutine is running, or nil.
func (w *World) processOf(caller traceback.Goroutine) *process {
	if caller.HasMark(traceback.Address(w)) {
		return w.actor.process
	}
	if p := w.lastActor.Load(); p != nil {
		if _, runs := caller.Runs(traceback.Address(p.loop)); runs {
			return p
		}
		if g := p.runningGuest.Load(); g != nil {
			if _, runs := caller.Runs(g.address); runs {
				return p
			}
		}
	}
	return nil
}
