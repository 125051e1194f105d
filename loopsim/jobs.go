package loopsim

import (
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// jobDelay passes before a helper job runs, and again before its result arrives.
var jobDelay = network.Span{Min: 10 * time.Microsecond, Max: time.Millisecond}

// StartJob runs a helper job on the world's own goroutine, after a seeded delay.
func (p *process) StartJob(run, deliver func()) {
	p.afterJobDelay(trace.JobRun, func() {
		run()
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
