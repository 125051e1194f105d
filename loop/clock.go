package loop

import (
	"math"
	"time"
)

// An instant is a point on a loop's clock, in nanoseconds since the clock began.
type instant int64

const (
	never  instant = math.MaxInt64 // a deadline that no clock reaches
	latest         = never - 1     // where a clock's reading saturates
)

// add returns the instant d later, or never. A negative d is zero.
func (t instant) add(d time.Duration) instant {
	sum := t + instant(max(d, 0))
	if sum < t {
		return never
	}
	return sum
}

// since returns t minus now, or zero if t is not later.
func (t instant) since(now instant) time.Duration {
	return time.Duration(max(t, now) - now)
}

// A timebase reads real or fake time, and turns delays and times into deadlines.
type timebase struct {
	fake       *FakeClock // nil on real time
	epoch      time.Time  // instant zero
	origin     instant    // the loop's start
	resolution instant
	borrowed   bool          // it is the clock of a guest's host, which alone moves it
	wallSkew   time.Duration // how far the wall clock has been stepped since epoch
}

func (c *timebase) start(l *Loop, fake *FakeClock, resolution time.Duration) error {
	if l.guest != nil {
		*c = l.guest.host.clock
		c.origin, c.resolution, c.borrowed = c.now(), instant(resolution), true
		return nil
	}
	c.fake, c.resolution = fake, instant(resolution)
	if fake == nil {
		c.epoch = time.Now()
		return nil
	}
	c.epoch, c.origin = fake.epoch, fake.read()
	return fake.attach(l)
}

// stop frees a fake clock for another loop.
func (c *timebase) stop() {
	if c.fake != nil && !c.borrowed {
		c.fake.detach()
	}
}

func (c *timebase) now() instant {
	if c.fake != nil {
		return c.fake.read()
	}
	return instant(time.Since(c.epoch))
}

func (c *timebase) paused() bool { return c.fake != nil && !c.fake.running.Load() }

// movedByLoop reports whether the clock is paused and has no environment to move it, so that an idle loop may.
func (c *timebase) movedByLoop() bool { return c.paused() && c.fake.source == nil && !c.borrowed }

// after returns the deadline d from a fresh reading.
func (c *timebase) after(d time.Duration) instant {
	if d <= 0 {
		return c.now()
	}
	return c.round(c.now().add(d))
}

// at returns the deadline for t.
func (c *timebase) at(t time.Time) instant { return c.roundIfAhead(c.instantOf(t)) }

func (c *timebase) instantOf(t time.Time) instant {
	if c.fake == nil && t == t.Round(0) { //nolint:staticcheck // only == shows that t has no monotonic part
		return instant(t.Sub(c.wallEpoch()))
	}
	return instant(t.Sub(c.epoch))
}

// wallEpoch returns the wall-clock time of instant zero. The result changes only
// when the wall clock is stepped, so that equal times give equal deadlines.
func (c *timebase) wallEpoch() time.Time {
	now := time.Now()
	if skew := now.Round(0).Sub(c.epoch) - now.Sub(c.epoch); (skew - c.wallSkew).Abs() > 50*time.Millisecond {
		c.wallSkew = skew
	}
	return c.epoch.Round(0).Add(c.wallSkew)
}

func (c *timebase) timeOf(t instant) time.Time { return c.epoch.Add(time.Duration(t)) }

// roundIfAhead is round, except that a deadline which has come stays as it is.
func (c *timebase) roundIfAhead(t instant) instant {
	if c.resolution == 0 || t <= c.now() {
		return t
	}
	return c.round(t)
}

// round rounds t up to the resolution.
func (c *timebase) round(t instant) instant {
	if c.resolution == 0 || t <= c.origin {
		return t
	}
	if over := (t - c.origin) % c.resolution; over != 0 {
		return t.add(time.Duration(c.resolution - over))
	}
	return t
}

// Now returns a fresh reading of the loop's clock.
func (l *Loop) Now() time.Time {
	if l.clock.fake != nil {
		return l.clock.fake.Now()
	}
	return time.Now()
}

// Since returns the time on the loop's clock that has passed since t.
func (l *Loop) Since(t time.Time) time.Duration { return l.Now().Sub(t) }

// Clock returns the loop's FakeClock, or nil on real time.
func (l *Loop) Clock() *FakeClock { return l.clock.fake }
