package loopsim

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
)

// epoch is the time at which every world begins, as a loop.FakeClock does.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Now returns the world's true time, which begins at 2000-01-01 00:00 UTC. A host's
// own clock may differ from it: see SetClockRate. Any goroutine may call Now.
func (w *World) Now() time.Time { return epoch.Add(w.agenda.Now()) }

// SetClockRate makes a host's clock run at rate times the world's, so 1.1 is 10%
// fast. That applies to its Now and to its timers, including those already set.
// The reading never jumps. The rate, and what the clock has gained or lost, outlive
// a restart. SetClockRate panics unless rate is positive and finite.
func (w *World) SetClockRate(name string, rate float64) {
	h := w.find("SetClockRate", name)
	if valid := rate > 0 && rate <= math.MaxFloat64; !valid { // NaN fails both
		misuse("SetClockRate", "want a positive, finite rate, not %v", rate)
	}
	h.clock.scriptRate = rate
	w.updateClockRate(h)
}

// updateClockRate must be called after a change to h.clock.scriptRate or h.clock.drifts.
func (w *World) updateClockRate(h *host) {
	c, now := &h.clock, w.agenda.Now()
	rate := c.scriptRate
	if len(c.drifts) > 0 {
		rate *= *c.drifts[len(c.drifts)-1]
	}
	c.current.Store(&clockSegment{since: now, reading: c.read(now), rate: rate})
	w.recordFault(h, fmt.Sprintf("clock rate %g", rate))
	if p := h.process; p != nil {
		w.queue.notify(p) // its alarm was set for the old rate
	}
}

// A hostClock turns the world's time into a host's.
type hostClock struct {
	scriptRate float64
	drifts     []*float64                   // factors from storms; only the latest applies
	current    atomic.Pointer[clockSegment] // nil while the host has always kept the world's time
}

// A clockSegment describes a clock since its rate last changed.
type clockSegment struct {
	since   time.Duration // the world's time of the change
	reading time.Duration // the host's time of it
	rate    float64
}

// read returns the host's time when the world's is now. Any goroutine may call it.
func (c *hostClock) read(now time.Duration) time.Duration {
	s := c.current.Load()
	if s == nil {
		return now
	}
	passed := max(now-s.since, 0)
	if s.rate != 1 {
		passed = saturate(float64(passed) * s.rate)
	}
	return s.reading + min(passed, agenda.Never-s.reading)
}

// worldWait returns how much of the world's time passes, from now, until the host's clock has moved by wait.
func (c *hostClock) worldWait(now, wait time.Duration) time.Duration {
	s := c.current.Load()
	if s == nil || s.rate == 1 {
		return wait
	}
	// If rounding leaves the clock short, the host wakes with no timer due, and asks again.
	target := float64(c.read(now)-s.reading) + float64(wait)
	return max(saturate(math.Ceil(target/s.rate))-(now-s.since), 1)
}

func saturate(nanoseconds float64) time.Duration {
	if nanoseconds >= float64(agenda.Never) {
		return agenda.Never
	}
	return time.Duration(nanoseconds)
}
