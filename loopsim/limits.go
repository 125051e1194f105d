package loopsim

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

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
		misuse("SetLimits", "the limits must be positive, not %d and %v", steps, virtual)
	}
	w.limits = limits{steps, virtual}
}

// failWithDump ends a run that would not end by itself. The error describes the last events and the hosts.
func (w *World) failWithDump(cause error) {
	var b strings.Builder
	fmt.Fprintf(&b, "at %v, after %d steps; the last events:\n%s", w.agenda.Now(), w.steps, w.log.Recent())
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
	w.fail(fmt.Errorf("%w\n%s", cause, &b))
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
