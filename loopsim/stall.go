package loopsim

import (
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A stall is the state of a process that may not run. The script's stalls and a
// storm's are kept apart, so that a storm can end its own and leave the others.
type stall struct {
	until   time.Duration   // when the script's stalls end
	byStorm int             // how many of a storm's are in effect
	end     agenda.Entry    // due at until
	waiting []*agenda.Entry // to be fired when the process resumes
}

// Stall has a host run nothing for d of the world's time, as in a long pause for
// garbage collection. Its clock moves on, and its sockets go on connecting and
// buffering. Stalls that overlap end with the later one. Stall does nothing to a
// host that is down, as "client" is before Run.
func (w *World) Stall(name string, d time.Duration) {
	h := w.find("Stall", name)
	if d < 0 {
		misuse("Stall", "the duration %v is negative", d)
	}
	p := h.process
	if p == nil {
		return
	}
	w.record(trace.Stall, h, int64(d))
	if until := w.agenda.After(d); d > 0 && until > p.stall.until {
		p.stall.until = until
		p.unschedule()
		w.agenda.Set(&p.stall.end, until)
	}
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
