package explore

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/traceback"
)

const (
	// maxFollowed keeps a bubble that begins today well short of the last instant that its clock can show.
	maxFollowed = 150 * 365 * 24 * time.Hour
	// outsiderTime is the real time that a goroutine outside the bubble gets to end a wait inside it.
	outsiderTime = 100 * time.Millisecond
)

// A timeAuditor has package time follow a world's time, in a synctest bubble.
//
// The bubble's clock moves only when all its goroutines are blocked. So if it moves other
// than in Move, the code in Run is blocked, and a timer set for the next nanosecond fires.
type timeAuditor struct {
	stopsTLSTime bool        // for TLS the clock stands still, as real time nearly does
	usedTLS      atomic.Bool // that clock has been read

	bubble *bubble.Bubble
	today  time.Time // when the test began, by the real clock and the bubble's
	start  time.Time // when Run began
	runner uint64    // the ID of the goroutine in Run
	alarm  *time.Timer
	stack  atomic.Pointer[string] // of the first block

	end        runEnd
	leftBehind bool // the world has gone beyond maxFollowed
}

// inBubble runs test in a new bubble, whose clock begins today.
func (c *timeAuditor) inBubble(t *testing.T, test func(*testing.T)) {
	c.bubble, c.today = bubble.New("loopsim"), time.Now().Round(0)
	c.bubble.HasOwnLimits = true
	c.bubble.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(c.today)) // certificates, for one, are not valid in the year 2000
		test(t)
	})
}

func (c *timeAuditor) BeginRun() {
	c.start, c.runner = time.Now(), traceback.Own().ID()
	c.alarm = time.AfterFunc(time.Nanosecond, c.noteBlock)
}

func (c *timeAuditor) Move(to time.Duration) {
	c.alarm.Stop()
	c.bubble.Step()
	if to > maxFollowed {
		c.leftBehind = true
		return
	}
	time.Sleep(to - time.Since(c.start))
	synctest.Wait()
	c.alarm.Reset(time.Nanosecond)
}

func (c *timeAuditor) EndRun(err error) {
	c.alarm.Stop()
	c.end = runEnd{true, err}
}

func (c *timeAuditor) noteBlock() {
	if c.stack.Load() != nil {
		return
	}
	var stacks []string
	for _, g := range traceback.All() {
		if !g.Suspended() && g.Blocks(c.runner) {
			stacks = append(stacks, strings.TrimSpace(string(g)))
		}
	}
	if len(stacks) == 0 { // the wait is in a coroutine that is no task
		stacks = []string{c.bubble.Stacks()}
	}
	c.stack.Store(new(strings.Join(stacks, "\n\n")))
	// A wait for a worker outside the bubble looks the same, and may have a timeout. If
	// the worker answers before that, the runtime ends the process, and nothing is judged.
	for end := realtime.Now() + outsiderTime; realtime.Now() < end; {
		realtime.Sleep(outsiderTime / 10)
	}
}

// blockedStack returns the stack of the first code in Run that has blocked, or "".
func (c *timeAuditor) blockedStack() string {
	if stack := c.stack.Load(); stack != nil {
		return *stack
	}
	return ""
}

func (*timeAuditor) AllowRealFiles() {}

func (c *timeAuditor) TLSTime() func() time.Time {
	if !c.stopsTLSTime {
		return nil
	}
	return func() time.Time {
		c.usedTLS.Store(true)
		return c.today
	}
}
