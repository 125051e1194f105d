package loopsim

import (
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// jobDelay passes before a helper job runs, and again before its result arrives.
var jobDelay = network.Span{Min: 10 * time.Microsecond, Max: time.Millisecond}

// StartJob stands in for a helper goroutine.
func (p *process) StartJob(run, deliver func()) {
	p.later(trace.JobRun, func() {
		run()
		p.later(trace.JobResult, deliver)
	})
}

// DropJobs reports that a closing loop need not wait: the jobs of a process end with it.
func (*process) DropJobs() bool { return true }

// later calls fn after a job's delay and any stall, unless the process has crashed by then.
func (p *process) later(kind trace.Kind, fn func()) {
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
