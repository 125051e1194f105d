package looptest

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

// NoGrace returns an option that gives each loop a new autojump clock with
// loop.Grace(0). Use it when all of a test's peers are on its own loop: the clock
// then jumps without first waiting, in real time, for bytes from outside.
//
// A test that would have saved more than a second with it logs one line to say so.
func NoGrace() loop.Option {
	return func(c *env.Config) { c.Clock = loop.NewFakeClock(loop.Autojump(), loop.Grace(0)) }
}

// tolerableGrace is how much real time a test may waste in grace periods before it is told.
const tolerableGrace = time.Second

// wastedGrace sums the needless grace periods of each test's loops, by the test's context.
// An entry takes a grace period to earn, so there are few, and they are never removed.
var wastedGrace = struct {
	sync.Mutex
	byTest map[context.Context]time.Duration
}{byTest: map[context.Context]time.Duration{}}

// adviseOnGrace is called when the test has finished with l.
func adviseOnGrace(tb testing.TB, l *loop.Loop) {
	tb.Helper()
	spent, allPeersOwn := (*loop.Local[env.Loop](l, nil)).Config().Grace.Result()
	if spent == 0 || !allPeersOwn {
		return
	}
	wastedGrace.Lock()
	defer wastedGrace.Unlock()
	before := wastedGrace.byTest[tb.Context()]
	wastedGrace.byTest[tb.Context()] += spent
	if before <= tolerableGrace && before+spent > tolerableGrace {
		tb.Logf("looptest: %v of real time went to grace periods, though every peer was on the test's own loop; looptest.NoGrace() skips them", before+spent)
	}
}
