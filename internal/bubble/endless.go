package bubble

import (
	"fmt"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
)

// A test that has gone this far, and has also taken the stall limit of real time, is taken to be endless.
const (
	endlessTime  = 2 * 365 * 24 * time.Hour
	endlessJumps = 100_000_000
)

// These bound how long before the timeout of go test a test is failed, so that its report is still printed.
const minTimeoutMargin, maxTimeoutMargin = time.Second, 5 * time.Second

const endlessAdvice = `A task may be waiting for something that never happens, while a repeating timer keeps the clock
moving. Find it below, and end its wait or give it a Task.Timeout.`

// Endless returns what is wrong with a test whose clock has moved by elapsed in
// so many jumps, or "". It is for a test that has taken limit of real time.
func Endless(limit, elapsed time.Duration, jumps uint64) string {
	if elapsed < endlessTime && jumps < endlessJumps {
		return ""
	}
	return fmt.Sprintf("no end in sight: %v of virtual time and %d jumps, in over %v of real time (%s changes that)\n%s",
		elapsed, jumps, limit, StallVariable, endlessAdvice)
}

// OutOfTime is what is wrong with a test that is still running when NearTimeout's channel is ready.
const OutOfTime = "still running shortly before go test's -timeout\n" + endlessAdvice

// NearTimeout returns a channel that is ready shortly before go test would end the test binary, if it is going to.
func NearTimeout(tb testing.TB) <-chan time.Time {
	t, ok := tb.(interface{ Deadline() (time.Time, bool) })
	if !ok || realtime.InBubble() {
		return nil
	}
	deadline, ok := t.Deadline()
	if !ok {
		return nil
	}
	margin := min(max(deadline.Sub(started)/10, minTimeoutMargin), maxTimeoutMargin, deadline.Sub(started)/2)
	return time.After(time.Until(deadline) - margin)
}

// started is about when the timeout began.
var started = time.Now()
