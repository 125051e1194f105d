package loop

import "github.com/tickloop/tickloop/internal/simhook"

// A simulation is a loop's tie to the world that steps it. Such a loop never waits.
type simulation struct{ *simhook.Host }

// Simulated makes the loop a host of a simulated world. It exists for package
// loopsim: no code outside this module can make its argument.
func Simulated(host *simhook.Host) Option {
	return func(c *config) { c.clock, c.sim = NewFakeClock(), &simulation{host} }
}

func (s *simulation) adopt(l *Loop, clock *FakeClock) {
	l.sim, l.rand, clock.world = s, s.Rand, s.Elapsed
	s.Runnable = func() bool { return l.hasWork() || l.tasks.settling.Len() > 0 }
}

// noteWork tells the world of work that another host has given this one.
func (l *Loop) noteWork() {
	if l.sim != nil {
		l.wakeWorld()
	}
}

func (l *Loop) wakeWorld() {
	if l.state.Load() == stateIdle {
		l.sim.Wake()
	}
}
