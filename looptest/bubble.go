package looptest

import (
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/loop"
)

// Bubble is Run for a loop that shares virtual time with goroutine code, such as
// what loopstd.Run starts. It runs main in a testing/synctest bubble, on real
// sockets. Use the T that main is given, and make channels and timers inside main.
//
// The loop's clock is package time's, which begins at midnight UTC on 2000-01-01.
// It moves only when every goroutine is durably blocked and no byte is on its way
// between two of the loop's sockets. Any other peer needs a Loop.Hold, which stops
// the clock while the loop waits on a descriptor. An Offload job is a goroutine
// like any other, and does not hold it. For several loops, use loopsim.World.Bubble.
//
// The test fails, with the stacks of its goroutines, on a deadlock; on a stall,
// as when a goroutine wants a sync.Mutex whose holder waits for virtual time; and
// if goroutines are left ten virtual minutes after main and the T's cleanups.
//
// Bubble panics if opts give a clock.
//
// The bubble's clock stands still while a child process runs. A stalled bubble is given up, and its
// goroutines and descriptors stay until the test binary ends. Since a sync.Pool could carry a timer out of
// the bubble, every pool is emptied before and after, by two garbage collections.
func Bubble(t *testing.T, main func(*testing.T, *loop.Task) error, opts ...loop.Option) {
	t.Helper()
	misuse.MustHaveFunc("looptest: Bubble", main != nil)
	var given env.Config
	for _, opt := range opts {
		opt(&given)
	}
	if given.Clock != nil {
		panic("looptest: Bubble: the loop's clock is the bubble's, so WithClock and NoGrace do not apply")
	}
	b := bubble.New("looptest")
	b.Test(t, func(t *testing.T) {
		t.Helper()
		inBubble := func(c *env.Config) { c.Clock, c.Bubble = nil, b }
		l := open(t, append([]loop.Option{inBubble}, opts...))
		b.SetDescription(func() string {
			var dump strings.Builder
			l.Dump(&dump)
			return dump.String()
		})
		r := start(t, l, func(task *loop.Task) error { return main(t, task) })
		select {
		case <-r.done:
		case <-b.Deadlocked():
			b.ReportDeadlock(t, "If the test waits for a peer that is not on this loop, it needs a Loop.Hold.")
			l.Stop()
			<-r.done
		}
		if t.Skipped() { // by a goroutine, whose exit is then no error
			r.runErr = nil
		}
		r.report(t)
	})
}
