package loopsim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tickloop/tickloop/internal/sim/trace"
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
func (w *World) Run(script func(*loop.Task, *loopnet.Network) error) (err error) {
	mustHaveFunc("Run", script != nil)
	switch w.phase {
	case running:
		return fmt.Errorf("loopsim: Run: %w", loop.ErrRunning)
	case ended:
		return fmt.Errorf("loopsim: Run: the world has run already: %w", loop.ErrClosed)
	}
	w.pacer.beginRun()
	w.phase = running
	defer w.pacer.endRun()
	defer func() {
		if traceErr := w.log.Close(); traceErr != nil {
			w.fail(fmt.Errorf("loopsim: writing the trace: %w", traceErr))
		}
		err = w.err
	}()
	defer w.shutDown()

	w.bootClient(script)
	w.takeFirstSteps()
	for !w.finished {
		switch p := w.queue.pick(w.scheduleRand); {
		case p == nil:
			w.pacer.advance()
		case w.steps >= w.limits.steps:
			w.failWithDump(fmt.Errorf("%w: %d steps (SetLimits changes that)", ErrLimit, w.limits.steps))
		default:
			w.step(p)
		}
	}
	return nil
}

func (w *World) bootClient(script func(*loop.Task, *loopnet.Network) error) {
	client := w.hosts[0]
	client.main = func(t *loop.Task, n *loopnet.Network) error {
		if err := script(t, n); w.phase == running {
			w.fail(err)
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
	w.steps++
	w.record(trace.Step, p.host, 0)
	w.stepping = p
	p.fail(p.loop.RunOnce())
	if p.mustStop.Load() && !p.down {
		p.stop()
	}
	w.stepping = nil
	if p.down {
		p.close()
	}
	w.pacer.settle()
	p.reschedule()
	for _, check := range w.invariants {
		if err := check(); err != nil {
			w.fail(fmt.Errorf("loopsim: invariant broken at %v, after a step of host %q: %w", w.agenda.Now(), p.host.name, err))
		}
	}
	w.pacer.endStep()
}

// fail ends the run. If err is not nil, it becomes part of Run's result.
func (w *World) fail(err error) {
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
	w.phase = ended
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
