package loop

import (
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/poller"
)

// recheckEvery is how long a loop whose clock is held waits before it asks the busy
// checks again. It is half of the 10 ms that AddBusyCheck promises, as a wake-up can be late.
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
// It reads the busy registry before wait checks the inbox. So if a goroutine posts
// a result and then releases its hold, the clock cannot jump before the result is seen.
func (l *Loop) idleOnPausedClock(next instant, mode runMode) turnResult {
	c, target := l.clock.fake, min(next, mode.until)
	s := idleState{
		mayJump:    mode.stepping || c.autojump.Load(),
		freeze:     c.freezeWhileBusy,
		arrived:    mode.until <= c.read(),
		hasTarget:  target != never,
		watching:   l.watcher.count() > 0,
		graceGiven: c.graceGiven,
		keptAlive:  l.busy.keptAlive(),
	}
	idle := true
	c.askedAt = 0
	if s.mayJump {
		s.busy, idle = l.askBusy(next)
	}
	l.gauges.noteClockHeld(s.busy != notBusy)
	if !idle {
		return progressing
	}

	action := s.decide()
	c.follow(action == waitFollowingRealTime, target)
	switch action {
	case waitFrozen:
		l.wait(recheckEvery)
	case waitFollowingRealTime:
		l.wait(min(recheckEvery, target.since(c.read())))
		c.follow(true, target)
	case jumpAfterGrace:
		if l.wait(c.grace) && (c.grace == 0 || l.mayStillJump(next)) {
			l.config.Grace.Spend(c.grace)
			l.jumpTo(target)
		}
	case jumpNow:
		if l.wait(0) {
			l.jumpTo(target)
		}
	case giveUp:
		if s.arrived || mode.detectDeadlock {
			if quiet := l.wait(0); quiet {
				return stuck
			}
			return progressing
		}
		fallthrough
	case sleepUntilWoken:
		switch {
		case !mode.once:
			l.wait(poller.Forever)
		case s.mayJump && s.watching:
			l.wait(c.grace)
		default:
			l.wait(0)
		}
	}
	return progressing
}

// followWhileRunning is for a turn that has work. Something busy may give the loop so
// much that it is never idle, and a paused clock must follow real time then too.
func (l *Loop) followWhileRunning(mode runMode) {
	c := l.clock.fake
	if !l.clock.movedByLoop() || c.freezeWhileBusy || l.tasks.settling.Len() > 0 {
		return
	}
	if !l.busy.mayBeBusy() || !mode.stepping && !c.autojump.Load() {
		c.follow(false, never)
		return
	}
	now := realtime.Now()
	if c.askedAt == 0 {
		c.askedAt = now
	}
	if now-c.askedAt >= recheckEvery {
		c.askedAt = now
		level := l.busy.level(l.ask)
		c.follow(level == working, min(l.timers.next(), mode.until))
	}
}

// jumpTo must follow a poll that found nothing. No input can come during the jump, so that poll covers it.
func (l *Loop) jumpTo(target instant) {
	l.clock.fake.jumpTo(target)
	l.input.polled = target
}

// askBusy returns the busy level, and whether the loop is still idle until next.
// It may not be: the checks are the user's code, and may queue work, set a timer or panic.
func (l *Loop) askBusy(next instant) (level busyLevel, idle bool) {
	if !l.busy.hasChecks() {
		return l.busy.level(l.ask), true
	}
	failed := l.errors.pending() // RunTask and Close go on turning with errors pending
	level = l.busy.level(l.ask)
	return level, !l.hasWork() && l.errors.pending() == failed && l.timers.next() == next
}

// mayStillJump asks again after the grace period, during which anything may have become busy.
func (l *Loop) mayStillJump(next instant) bool {
	level, idle := l.askBusy(next)
	return level == notBusy && idle && !l.inbox.wasWoken()
}
