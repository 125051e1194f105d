package loop

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tickloop/tickloop/internal/env"
)

// An Option configures a Loop. One given a value out of range panics.
type Option func(*env.Config)

func newConfig(opts []Option) env.Config {
	c := env.Config{CloseTimeout: 5 * time.Second, MaxPosts: 1 << 20, MaxHelpers: 64, MaxQueuedJobs: 1 << 16}
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

// WithClock runs the loop on c instead of real time. A nil c means real time.
func WithClock(c *FakeClock) Option {
	if c == nil {
		return func(cfg *env.Config) { cfg.Clock = nil }
	}
	return func(cfg *env.Config) { cfg.Clock = c }
}

// WithResolution rounds deadlines up to multiples of d from the loop's start,
// so that nearby timers share a wake-up. A deadline that has already come is not
// rounded. The default, zero, is exact.
func WithResolution(d time.Duration) Option {
	mustBeAtLeast("WithResolution", d, 0)
	return func(c *env.Config) { c.Resolution = d }
}

// WithErrorHandler gives fn, on the loop, the panics and errors that nobody
// receives. Without a handler the first of them ends the running Run call.
//
// That call returns up to 100 of them, and a count of the rest.
func WithErrorHandler(fn func(error)) Option {
	return func(c *env.Config) { c.ErrorHandler = fn }
}

// WithCloseTimeout bounds, in real time, how long Close waits for tasks, helper
// jobs and flushes. The default is 5 seconds. In a synctest bubble it ends when
// that much has passed of either real time or the bubble's. It also bounds how long
// RunTask, once it has cancelled main, waits for a file call that does not return.
func WithCloseTimeout(d time.Duration) Option {
	return func(c *env.Config) { c.CloseTimeout = d }
}

// WithStallHandler calls fn, off the loop, when one callback or one step of a
// task has run for after in real time. It is called once for each stall, with
// the stack of the code that is running. Close waits for it to return. Without a
// handler, that stack is logged with package slog after 10 seconds.
//
// Taking a stack stops the process for about 20 µs a goroutine, and each task is one.
// If that would exceed both 20 ms and half of after, or if the stall ends
// meanwhile, fn gets a line that names the task or callback instead.
//
// In a synctest bubble fn is never called. The bubbles of looptest and loopsim report stalls themselves.
func WithStallHandler(after time.Duration, fn func(stack []byte)) Option {
	mustBeAtLeast("WithStallHandler", after, 1)
	return func(c *env.Config) { c.StallAfter, c.StallHandler = after, fn }
}

// WithSeed seeds the generator that Rand returns. Each loop that is given the
// option has a generator of its own, and draws the same numbers.
func WithSeed(seed uint64) Option {
	return func(c *env.Config) { c.Rand = rand.New(rand.NewPCG(seed, 0)) }
}

// WithPostLimit sets how many posted functions may wait before Post and Submit
// fail with ErrBacklog. The default is 1,048,576.
func WithPostLimit(n int) Option {
	mustBeAtLeast("WithPostLimit", n, 1)
	return func(c *env.Config) { c.MaxPosts = n }
}

// WithHelperLimits sets how many Offload jobs run at once, and how many more
// may wait before Offload fails with ErrBacklog. The defaults are 64 and 65,536.
//
// The default suits jobs that block. For long computations set running near the number of cores: with more,
// the loop waits for a core behind them.
func WithHelperLimits(running, queued int) Option {
	mustBeAtLeast("WithHelperLimits", running, 1)
	mustBeAtLeast("WithHelperLimits", queued, 0)
	return func(c *env.Config) { c.MaxHelpers, c.MaxQueuedJobs = running, queued }
}

func mustBeAtLeast[T ~int | ~int64](caller string, value, least T) {
	if value < least {
		panic(fmt.Sprintf("loop: %s: %v is less than %v", caller, value, least))
	}
}
