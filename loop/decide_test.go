package loop

import (
	"testing"
)

func TestJumpDecision(t *testing.T) {
	for name, c := range map[string]struct {
		state idleState
		want  idleAction
	}{
		"manual clock":                {idleState{hasTarget: true, busy: working}, sleepUntilWoken},
		"timer":                       {idleState{mayJump: true, hasTarget: true}, jumpNow},
		"timer and keep-alive":        {idleState{mayJump: true, hasTarget: true, keptAlive: true}, jumpNow},
		"timer, would freeze":         {idleState{mayJump: true, hasTarget: true, freeze: true}, jumpNow},
		"timer and descriptor":        {idleState{mayJump: true, hasTarget: true, watching: true}, jumpAfterGrace},
		"timer and Grace":             {idleState{mayJump: true, hasTarget: true, graceGiven: true}, jumpAfterGrace},
		"busy":                        {idleState{mayJump: true, hasTarget: true, watching: true, busy: working}, waitFollowingRealTime},
		"busy, no timer":              {idleState{mayJump: true, busy: working}, waitFollowingRealTime},
		"busy, frozen":                {idleState{mayJump: true, hasTarget: true, busy: working, freeze: true}, waitFrozen},
		"in transit":                  {idleState{mayJump: true, hasTarget: true, busy: inTransit}, waitFrozen},
		"descriptor alone":            {idleState{mayJump: true, watching: true}, sleepUntilWoken},
		"keep-alive alone":            {idleState{mayJump: true, keptAlive: true}, sleepUntilWoken},
		"Grace alone":                 {idleState{mayJump: true, graceGiven: true}, giveUp},
		"nothing":                     {idleState{mayJump: true}, giveUp},
		"RunFor's end, busy":          {idleState{mayJump: true, hasTarget: true, arrived: true, busy: working}, giveUp},
		"RunFor's end, bytes pending": {idleState{mayJump: true, hasTarget: true, arrived: true, busy: inTransit}, waitFrozen},
	} {
		if got := c.state.decide(); got != c.want {
			t.Errorf("%s: got action %d, want %d", name, got, c.want)
		}
	}
}

// A goroutine may send a value just after the check for it, and then release its hold.
func TestAHoldThatEndsDuringTheChecksStillCounts(t *testing.T) {
	var registry busyRegistry
	hold := &busyEntry{level: working}
	registry.add(hold)
	registry.addCheck(&busyEntry{level: inTransit})
	level := registry.level(func(*busyEntry) bool {
		registry.remove(hold)
		return false
	})
	if level != working {
		t.Errorf("the level is %v, so the clock could jump past the value", level)
	}
}
