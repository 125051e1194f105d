package loop

import (
	"sync/atomic"
	"time"
)

// Stats is a loop's counters and gauges. The fields are read one by one, not at one instant.
type Stats struct {
	Running     bool          // a Run method or Close is in progress
	Turns       uint64        // since New
	Jumps       uint64        // of the FakeClock, by autojump, RunFor or Advance
	ClockHeld   bool          // something busy kept the paused clock from jumping when the loop was last idle
	TimerLag    time.Duration // how late the first timer was in the last turn that fired any
	MaxTimerLag time.Duration // the worst TimerLag so far
	Tasks       int           // started or queued, and not yet ended
	Timers      int           // pending, those of sleeping tasks included
	Watches     int           // watched descriptors, which includes every open socket
	Backlog     int           // posted functions that the loop has not yet taken up
	Jobs        int           // helper jobs, running or queued
}

// gauges holds the figures of Stats that no other part keeps.
type gauges struct {
	turns       atomic.Uint64
	lag, maxLag atomic.Int64
	clockHeld   atomic.Bool
}

// Stats returns the loop's present figures. Any goroutine may call it, and it
// answers at once even if the loop is stuck.
func (l *Loop) Stats() Stats {
	g := &l.gauges
	s := Stats{
		Running:     l.state.Load() == stateRunning,
		Turns:       g.turns.Load(),
		TimerLag:    time.Duration(g.lag.Load()),
		MaxTimerLag: time.Duration(g.maxLag.Load()),
		Tasks:       l.tasks.count(),
		Timers:      l.timers.count(),
		Watches:     l.watcher.count(),
		Backlog:     l.inbox.backlog(),
		Jobs:        l.helpers.Len(),
	}
	if fake := l.clock.fake; fake != nil {
		s.Jumps, s.ClockHeld = fake.jumps.Load(), g.clockHeld.Load() && l.clock.paused()
	}
	return s
}

func (g *gauges) noteClockHeld(held bool) {
	if held != g.clockHeld.Load() {
		g.clockHeld.Store(held)
	}
}

func (g *gauges) noteLag(lag time.Duration) {
	if int64(lag) != g.lag.Load() {
		g.lag.Store(int64(lag))
		g.maxLag.Store(max(int64(lag), g.maxLag.Load()))
	}
}
