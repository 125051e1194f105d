package loopsim

import "github.com/tickloop/tickloop/internal/env"

// A process is also the host of the goroutines that loopstd.Run starts on its loop.
var _ env.GoroutineHost = (*process)(nil)

func (p *process) Admit() (release func(), err error) {
	return func() {}, p.world.pacer.admitGoroutines()
}

func (*process) UsesLoopSockets() bool { return true }

// Settle waits until goroutines are blocked, unless the process is down: a crash waits for nobody.
func (p *process) Settle() {
	if !p.down {
		p.world.pacer.settle()
	}
}

// ReportLeft does nothing, since goroutines may outlive their process. The bubble reports those that never end.
func (*process) ReportLeft(error) {}

func (p *process) ReportLatePanic(err error) { p.world.pacer.failFromGoroutine(err) }
