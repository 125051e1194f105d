package loopsim

import (
	"errors"
	"os"

	simdisk "github.com/tickloop/tickloop/internal/sim/disk"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A host is in one of three states:
//
//	up           it has a process; a kill, a stop or an exit leaves it idle, and a crash leaves it off
//	idle         it has power and no process; a boot brings it up, and a crash leaves it off
//	off          it has no power; a boot brings it up
//
// The end of Run leaves every host off, without harm to its disk.

// Crash cuts a host's power. Its disk loses some of what was not synced, its sockets
// go silent without a word to their peers, and its helper jobs are dropped. What it
// has already sent may still arrive.
//
// Then its loop is closed. Deferred calls run but reach neither disk nor network, and
// the errors of its tasks no longer count, unless they are panics. A host that crashes
// itself is cut off at once, and closed when its turn ends.
//
// A host that was killed or has stopped still has power to lose. One that has crashed
// is left alone. Crash panics for "client".
func (w *World) Crash(name string) { w.crash(w.findServer("Crash", name)) }

// Kill ends a host's process as SIGKILL does, and leaves its machine running. Nothing
// that it wrote is lost, and nothing is synced, so a later Crash can still lose it.
// After one latency its peers get an EOF or a reset, and dials are refused.
//
// Its loop is closed as in Crash. A host that is down is left alone. Kill panics for "client".
func (w *World) Kill(name string) { w.kill(w.findServer("Kill", name)) }

// Restart runs a host's main again on a new loop. A host that is up crashes first. One
// that has crashed resets the connections that it had before. Restart panics for "client".
func (w *World) Restart(name string) {
	h := w.findServer("Restart", name)
	if h.process != nil {
		w.crash(h)
	}
	if h.process == nil { // a deferred call may have restarted it
		w.boot(h)
	}
}

// Up reports whether a host has a process. It is false from the instant of a Crash or a
// Kill, and so during the deferred calls that follow. It is also false once a host has
// stopped or exited, after Run, and for "client" before Run.
func (w *World) Up(name string) bool { return w.find("Up", name).process != nil }

func (w *World) findServer(caller, name string) *host {
	h := w.find(caller, name)
	if h.isClient() {
		misuse(caller, "%q runs the script, and must stay up", name)
	}
	return h
}

func (w *World) crash(h *host) {
	if !h.powered {
		return
	}
	w.record(trace.Crash, h, 0)
	p := h.powerOff()
	h.disk.Crash(func(lost simdisk.Loss) { w.log.RecordLoss(w.agenda.Now(), h.node.ID, lost.Path, lost.What) })
	if p != nil {
		p.closeUnlessStepping()
	}
}

// powerOff takes h out of the world. It returns the process, if there was one, for the caller to close.
func (h *host) powerOff() *process {
	p := h.process
	if p != nil {
		p.disconnect()
	}
	h.powered = false
	h.node.Crash()
	return p
}

func (w *World) kill(h *host) {
	if p := h.process; p != nil {
		w.record(trace.Kill, h, 0)
		p.terminate()
	}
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
		// Unsent bytes are lost as in a Kill. Only the world's lack of a close timeout has dropped them.
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			p.report(err)
		}
	}
	if !p.down { // a deferred call may have ended it
		p.terminate()
	}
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

func (p *process) close() { p.fail(p.loop.Close()) }
