package loopsim

import (
	"time"

	"github.com/tickloop/tickloop/internal/agenda"
	"github.com/tickloop/tickloop/internal/simnet"
	"github.com/tickloop/tickloop/internal/simtrace"
)

// jobDelay passes before a helper job runs, and again before its result arrives.
var jobDelay = simnet.Span{Min: 10 * time.Microsecond, Max: time.Millisecond}

// offload stands in for a helper goroutine.
func (p *process) offload(run, deliver func()) {
	p.later(simtrace.JobRun, func() {
		run()
		p.later(simtrace.JobResult, deliver)
	})
}

// later calls fn after a job's delay and any stall, unless the process has crashed by then.
func (p *process) later(kind simtrace.Kind, fn func()) {
	if p.down {
		return
	}
	w, entry := p.world, new(agenda.Entry)
	entry.Fire = func() {
		switch {
		case p.down:
		case p.stalled():
			w.agenda.Set(entry, p.stalledUntil)
		default:
			w.record(kind, p.host, 0)
			fn()
		}
	}
	w.agenda.Set(entry, w.agenda.After(jobDelay.Draw(w.scheduleRand)))
}
