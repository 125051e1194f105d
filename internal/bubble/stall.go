package bubble

import (
	"cmp"
	"fmt"
	"os"
	"testing"
	"time"
)

// StallVariable names the environment variable that sets StallLimit.
const StallVariable = "TICKLOOP_STALL"

const (
	defaultStall = "10s"
	// samplesPerStall counts samples rather than time, so a machine that was suspended does not fail a test.
	samplesPerStall = 20
	// maxCheckpointWait bounds the wait for a stalled bubble to reach a Checkpoint, which it may never do.
	maxCheckpointWait = time.Second
)

const stallAdvice = `The clock moves only when every goroutine in the bubble is durably blocked. One that
wants a sync.Mutex is not, so it must not want one whose holder waits for virtual time or
for the network. Nor is one that runs, or that waits in a system call or on a channel from outside.
The goroutines that are not durably blocked come first.`

// StallLimit returns how much real time a test may spend without progress. Zero or less means no limit.
func StallLimit(tb testing.TB, caller string) time.Duration {
	tb.Helper()
	limit, err := time.ParseDuration(cmp.Or(os.Getenv(StallVariable), defaultStall))
	if err != nil {
		tb.Errorf("%s: %s: %v", caller, StallVariable, err)
	}
	return limit
}

// watch reports whether done was closed before the bubble stalled.
func (b *Bubble) watch(done <-chan struct{}, limit time.Duration) bool {
	if limit <= 0 {
		<-done
		return true
	}
	ticker := time.NewTicker(max(limit/samplesPerStall, 1))
	defer ticker.Stop()
	type progress struct {
		elapsed, steps int64
		testEnded      bool
	}
	var last progress
	for idle := 1; idle < samplesPerStall; idle++ { // the stall began before the first idle sample
		select {
		case <-done:
			return true
		case <-ticker.C:
		}
		if now := (progress{b.elapsed.Load(), b.steps.Load(), b.testEnded.Load()}); now != last {
			last, idle = now, 0
		}
	}
	return false
}

// Stalled reports whether the test has been given up as stalled. Any goroutine may call it.
func (b *Bubble) Stalled() bool { return b.stalled.Load() }

// abandon gives up a stalled bubble, whose goroutines nothing can end, and returns the report.
func (b *Bubble) abandon(limit time.Duration) string {
	stacks := b.Stacks()
	b.stalled.Store(true)
	var description string
	select {
	case description = <-b.description:
	case <-time.After(min(limit, maxCheckpointWait)):
		if b.describing.Load() { // that takes stacks, which is slow on a loaded machine
			description = <-b.description
		}
	}
	problem := "stalled"
	if b.testEnded.Load() {
		problem = "goroutines are left after the test, and have stalled"
	}
	return fmt.Sprintf("%s: %s: no progress in %v of real time (%s changes that)\n%s\n\n%s\n%s",
		b.caller, problem, limit, StallVariable, stallAdvice, stacks, description)
}
