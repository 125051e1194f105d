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

// ParseStallLimit returns how much real time a test may spend without progress. Zero or less means no limit.
func ParseStallLimit() (time.Duration, error) {
	limit, err := time.ParseDuration(cmp.Or(os.Getenv(StallVariable), defaultStall))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", StallVariable, err)
	}
	return limit, nil
}

// StallLimit is ParseStallLimit for a test, which an error fails.
func StallLimit(tb testing.TB, caller string) time.Duration {
	tb.Helper()
	limit, err := ParseStallLimit()
	if err != nil {
		tb.Errorf("%s: %v", caller, err)
	}
	return limit
}

// AwaitWhileChanging waits until done is closed. It reports false instead if
// the result of sample stays the same for limit, which must be positive.
func AwaitWhileChanging[T comparable](done <-chan struct{}, limit time.Duration, sample func() T) bool {
	ticker := time.NewTicker(max(limit/samplesPerStall, 1))
	defer ticker.Stop()
	var last T
	for idle := 1; idle < samplesPerStall; idle++ { // the stall began before the first idle sample
		select {
		case <-done:
			return true
		case <-ticker.C:
		}
		if now := sample(); now != last {
			last, idle = now, 0
		}
	}
	return false
}

// watch waits until done is closed, or else returns why the bubble must be given up.
func (b *Bubble) watch(done <-chan struct{}, limit time.Duration, nearTimeout <-chan time.Time) (problem string) {
	if limit <= 0 {
		<-done
		return ""
	}
	type progress struct {
		elapsed, steps int64
		testEnded      bool
	}
	stalled := make(chan bool, 1)
	quit := make(chan struct{})
	defer close(quit)
	go func() {
		stalled <- !AwaitWhileChanging(quit, limit, func() progress {
			return progress{b.elapsed.Load(), b.steps.Load(), b.testEnded.Load()}
		})
	}()
	for review := time.After(limit); problem == ""; review = time.After(limit / samplesPerStall) {
		select {
		case <-done:
			return ""
		case <-stalled:
			return b.describeStall(limit)
		case <-nearTimeout:
			return OutOfTime
		case <-review:
		}
		// A deadlock takes the clock to the end of time, and has a report of its own.
		if elapsed := time.Duration(b.elapsed.Load()); !b.HasOwnLimits && elapsed < EndOfTime && !b.testEnded.Load() {
			problem = Endless(limit, elapsed, b.jumps.Load())
		}
	}
	return problem
}

func (b *Bubble) describeStall(limit time.Duration) string {
	problem := "stalled"
	if b.testEnded.Load() {
		problem = "goroutines are left after the test, and have stalled"
	}
	return fmt.Sprintf("%s: no progress in %v of real time (%s changes that)\n%s", problem, limit, StallVariable, stallAdvice)
}

// Stalled reports whether the test has been given up as stalled. Any goroutine may call it.
func (b *Bubble) Stalled() bool { return b.stalled.Load() }

// abandon gives up the bubble, whose goroutines nothing can end, and returns the report.
func (b *Bubble) abandon(problem string, limit time.Duration) string {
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
	if b.Position != nil {
		problem += "\n" + b.Position()
	}
	return fmt.Sprintf("%s: %s\n\n%s\n%s", b.caller, problem, stacks, description)
}
