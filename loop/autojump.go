package loop

import (
	"time"

	"github.com/tickloop/tickloop/poller"
)

// recheckEvery is the longest that a busy loop waits before it asks the checks
// again. It leaves room for a late wake-up within the 10 ms that are promised.
const recheckEvery = 5 * time.Millisecond

// An idleState is all that decides what an idle loop does with a paused clock.
type idleState struct {
	mayJump    bool // autojump is on, or RunFor is stepping
	busy       busyLevel
	freeze     bool // FreezeWhileBusy
	arrived    bool // RunFor is at its end
	hasTarget  bool // a timer, or RunFor's end, lies ahead
	watching   bool // a descriptor is watched
	graceGiven bool
	keptAlive  bool
}

type idleAction uint8

const (
	sleepUntilWoken idleAction = iota
	waitFrozen
	waitFollowingRealTime
	jumpAfterGrace
	jumpNow
	giveUp // nothing more can happen
)

func (s idleState) decide() idleAction {
	switch {
	case !s.mayJump:
		return sleepUntilWoken
	case s.busy == inTransit:
		return waitFrozen
	case s.arrived:
		return giveUp
	case s.busy == working && s.freeze:
		return waitFrozen
	case s.busy == working:
		return waitFollowingRealTime
	case s.hasTarget && (s.watching || s.graceGiven):
		return jumpAfterGrace
	case s.hasTarget:
		return jumpNow
	case s.watching || s.keptAlive:
		return sleepUntilWoken
	default:
		return giveUp
	}
}

// idleOnPausedClock is the wait of a turn in which nothing is ready or due.
//
// It reads the registry before wait looks at the inbox. So whoever posts a
// result and then ends being busy is never overtaken by a jump.
func (l *Loop) idleOnPausedClock(next instant, p pace) turnResult {
	c, target := l.clock.fake, min(next, p.until)
	s := idleState{
		mayJump:    p.stepping || c.autojump.Load(),
		freeze:     c.freezeWhileBusy,
		arrived:    p.until <= c.read(),
		hasTarget:  target != never,
		watching:   l.gauges.watches.Load() > 0,
		graceGiven: c.graceGiven,
		keptAlive:  l.busy.keptAlive.Load() > 0,
	}
	idle := true
	if s.mayJump {
		s.busy, idle = l.askRegistry(next)
	}
	if held := s.busy != notBusy; held != l.gauges.clockHeld.Load() {
		l.gauges.clockHeld.Store(held)
	}
	if !idle {
		return moving
	}

	switch s.decide() {
	case waitFrozen:
		l.wait(recheckEvery)
	case waitFollowingRealTime:
		start := time.Now()
		l.wait(min(recheckEvery, target.since(c.read())))
		if !c.running.Load() {
			c.move(time.Since(start), target)
		}
	case jumpAfterGrace:
		if l.wait(c.grace) && (c.grace == 0 || l.mayStillJump(next)) {
			c.jumpTo(target)
		}
	case jumpNow:
		if l.wait(0) {
			c.jumpTo(target)
		}
	case giveUp:
		if s.arrived || p.detectDeadlock {
			return turnResult(l.wait(0))
		}
		fallthrough
	case sleepUntilWoken:
		switch {
		case !p.once:
			l.wait(poller.Forever)
		case s.mayJump && s.watching:
			l.wait(c.grace)
		default:
			l.wait(0)
		}
	}
	return moving
}

// askRegistry also reports whether the loop is still idle until next, since the
// checks are the user's code and may queue work, set a timer or panic.
func (l *Loop) askRegistry(next instant) (level busyLevel, idle bool) {
	if l.busy.checks.Len() == 0 {
		return l.busyLevel(), true
	}
	failed := l.errors.pending() // RunTask and Close go on turning with errors pending
	level = l.busyLevel()
	return level, !l.hasWork() && l.errors.pending() == failed && l.timers.next() == next
}

func (l *Loop) mayStillJump(next instant) bool {
	level, idle := l.askRegistry(next)
	return level == notBusy && idle && !l.inbox.disturbed()
}
