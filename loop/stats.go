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
	TimerLag    time.Duration // how late the first timer was in the last turn that fired any, or is now if that is more
	MaxTimerLag time.Duration // the worst TimerLag so far
	Tasks       int           // started or queued, and not yet ended
	Timers      int           // pending, those of sleeping tasks included
	Watches     int           // watched descriptors, which includes every open socket
	Backlog     int           // posted functions that the loop has not yet started
	Jobs        int           // helper jobs, running or queued

	// Busy and Idle are the real time that the loop has spent at work and asleep while it was running, up
	// to this moment. A poll that cannot sleep is work. In a simulation both are zero, so that runs replay.
	Busy, Idle time.Duration
}

// gauges holds the figures of Stats that no other part keeps.
type gauges struct {
	turns       atomic.Uint64
	lag, maxLag atomic.Int64
	clockHeld   atomic.Bool
	usage       *usageMeter // nil unless the loop runs on the kernel

	// These are instants. No timer is due before nextDeadline, which a timer that was
	// cancelled or moved leaves too early until the next turn. No lag counts from before lagFloor.
	nextDeadline, lagFloor atomic.Int64
	backdated              bool // since timers last fired, a deadline was set that had passed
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
	if l.guest != nil && l.state.Load() == stateIdle {
		s.Running = l.guest.host.state.Load() == stateRunning
	}
	if l.config.Backlog != nil {
		s.Backlog += l.config.Backlog()
	}
	s.Busy, s.Idle = g.usage.totals()
	if s.Timers > 0 && l.inCallbackOrTask() {
		now := l.clock.now() // first, or the time since the next load would count as lag
		s.TimerLag = max(s.TimerLag, g.lagAt(instant(g.nextDeadline.Load()), now))
		s.MaxTimerLag = max(s.MaxTimerLag, s.TimerLag)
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

// deadlineSlack is by how much nextDeadline may trail while timers fire, which saves most of them a store.
const deadlineSlack = time.Millisecond

// noteDeadline is called for each timer that is set.
func (g *gauges) noteDeadline(when instant) {
	if int64(when) < g.nextDeadline.Load() {
		g.nextDeadline.Store(int64(when))
	}
}

func (g *gauges) setNextDeadline(when instant) {
	if int64(when) != g.nextDeadline.Load() {
		g.nextDeadline.Store(int64(when))
	}
}

func (g *gauges) raiseNextDeadline(when instant) {
	if when > instant(g.nextDeadline.Load()).add(deadlineSlack) {
		g.nextDeadline.Store(int64(when))
	}
}

func (g *gauges) lagAt(deadline, now instant) time.Duration {
	return now.since(max(deadline, instant(g.lagFloor.Load())))
}

func (g *gauges) raiseLagFloor(to instant) { g.lagFloor.Store(max(int64(to), g.lagFloor.Load())) }

// deadlineAt returns the deadline of a timer that is about to be set for t.
func (l *Loop) deadlineAt(t time.Time) instant { return l.noteIfPast(l.clock.at(t)) }

// noteIfPast returns when. If that has passed, a timer that is set for it is late only from now.
func (l *Loop) noteIfPast(when instant) instant {
	l.mustBeOnLoop()
	if now := l.clock.now(); when < now {
		l.gauges.raiseLagFloor(min(now, l.timers.nextWithin(now)))
		l.gauges.backdated = true
	}
	return when
}

// noteFiring is called when the timers with deadlines from first to limit are about to fire.
func (g *gauges) noteFiring(first, limit, now instant) {
	lag := g.lagAt(first, now)
	if g.backdated {
		g.raiseLagFloor(limit)
		g.backdated = false
	}
	if int64(lag) != g.lag.Load() {
		g.lag.Store(int64(lag))
		g.maxLag.Store(max(int64(lag), g.maxLag.Load()))
	}
}
