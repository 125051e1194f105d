package loop

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
)

// AutojumpGrace is the real time for which a loop that watches descriptors
// looks for I/O before each jump, unless Grace says otherwise.
const AutojumpGrace = 10 * time.Millisecond

// A FakeClock is virtual time for one open loop. Its reading never goes
// backwards and has no monotonic part. Any goroutine may call its methods.
type FakeClock struct {
	epoch           time.Time
	grace           time.Duration
	graceGiven      bool
	freezeWhileBusy bool

	elapsed  atomic.Int64 // leaves out the time since resumedAt
	source   env.Clock    // the environment's time, added to elapsed; nil if it has none
	autojump atomic.Bool
	jumps    atomic.Uint64
	loop     atomic.Pointer[Loop]

	// These are on realtime's clock.
	followedTo atomic.Int64  // the time up to which the clock has followed it; zero unless something is busy
	askedAt    time.Duration // when a loop with work last asked what is busy

	mu        sync.Mutex // held to change running, and to read the clock while it is set
	running   atomic.Bool
	resumedAt time.Duration // on realtime's clock
}

// A ClockOption configures a FakeClock.
type ClockOption func(*FakeClock)

// NewFakeClock returns a clock that is paused at 2000-01-01 00:00 UTC.
func NewFakeClock(opts ...ClockOption) *FakeClock {
	c := &FakeClock{epoch: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), grace: AutojumpGrace}
	for _, opt := range opts {
		opt(c)
	}
	return c
}

// fakeClockOf returns the clock of a loop that is configured with c, or nil for real time.
func fakeClockOf(c env.Clock) *FakeClock {
	if fake, ok := c.(*FakeClock); ok || c == nil {
		return fake
	}
	return NewFakeClock(func(fake *FakeClock) { fake.source = c })
}

// Autojump makes the clock jump to the next timer whenever its loop has nothing
// to do and nothing is busy.
//
// With no timer pending, the loop sleeps if it watches a descriptor or has a [Loop.KeepAlive]. Otherwise it
// has a deadlock: RunTask returns [ErrDeadlock], and Run sleeps. A task that yields for ever, or a descriptor
// that is always ready, keeps the clock still.
func Autojump() ClockOption {
	return func(c *FakeClock) { c.autojump.Store(true) }
}

// Grace makes the loop wait for d of real time before every jump, whether or not
// it watches a descriptor. Use Grace(0) when all peers are on the same loop.
func Grace(d time.Duration) ClockOption {
	return func(c *FakeClock) { c.grace, c.graceGiven = max(d, 0), true }
}

// FreezeWhileBusy makes the clock stand still while something is busy. By
// default it follows real time then, so that a timeout can end a job that hangs.
func FreezeWhileBusy() ClockOption {
	return func(c *FakeClock) { c.freezeWhileBusy = true }
}

// StartAt sets the clock's first reading.
func StartAt(t time.Time) ClockOption {
	return func(c *FakeClock) { c.epoch = t.Round(0) }
}

// Now returns the clock's reading.
func (c *FakeClock) Now() time.Time { return c.epoch.Add(c.Elapsed()) }

// Elapsed returns how far the clock has moved. It saturates after 292 years.
func (c *FakeClock) Elapsed() time.Duration { return time.Duration(c.read()) }

// Advance moves the reading by d and wakes the loop. It runs nothing itself.
// It panics if d is negative.
func (c *FakeClock) Advance(d time.Duration) {
	mustBeAtLeast("FakeClock.Advance", d, 0)
	c.move(d, latest)
	if d > 0 {
		c.jumps.Add(1)
	}
	c.wakeLoop()
}

// SetAutojump turns autojump on or off.
func (c *FakeClock) SetAutojump(on bool) {
	c.autojump.Store(on)
	c.followedTo.Store(0)
	c.wakeLoop()
}

// Resume makes the clock follow real time from its present reading, with no jumps until Pause.
func (c *FakeClock) Resume() {
	c.mu.Lock()
	if !c.running.Load() {
		c.resumedAt = realtime.Now()
		c.running.Store(true)
	}
	c.mu.Unlock()
	c.wakeLoop()
}

// Pause stops the clock at its present reading.
func (c *FakeClock) Pause() {
	c.mu.Lock()
	if c.running.Load() {
		c.move(realtime.Now()-c.resumedAt, latest)
		c.followedTo.Store(0)
		c.running.Store(false)
	}
	c.mu.Unlock()
	c.wakeLoop()
}

func (c *FakeClock) read() instant {
	switch {
	case c.running.Load():
		return c.readRunning()
	case c.source == nil: // this saves a call
		return instant(c.elapsed.Load())
	default:
		return c.readPaused()
	}
}

func (c *FakeClock) readPaused() instant {
	now := instant(c.elapsed.Load())
	if c.source != nil {
		return min(now.add(c.source.Elapsed()), latest)
	}
	return now
}

func (c *FakeClock) readRunning() instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.running.Load() {
		return c.readPaused()
	}
	return min(c.readPaused().add(realtime.Now()-c.resumedAt), latest)
}

// move adds d to the reading, but does not take it past limit.
func (c *FakeClock) move(d time.Duration, limit instant) {
	for {
		old := instant(c.elapsed.Load())
		if old >= limit || c.elapsed.CompareAndSwap(int64(old), int64(min(old.add(d), limit, latest))) {
			return
		}
	}
}

// follow adds the real time since its last call, if that was told to go on too. Time
// that would take the reading past limit is left for the next call.
func (c *FakeClock) follow(goOn bool, limit instant) {
	if !goOn || c.running.Load() {
		if c.followedTo.Load() != 0 { // a Load is much cheaper than a Store
			c.followedTo.Store(0)
		}
		return
	}
	now, from := realtime.Now(), time.Duration(c.followedTo.Load())
	if from == 0 {
		from = now
	}
	step := min(now-from, limit.since(c.read()))
	c.move(step, limit)
	c.followedTo.Store(int64(from + step))
}

func (c *FakeClock) jumpTo(target instant) {
	c.move(time.Duration(never), target)
	c.jumps.Add(1)
}

func (c *FakeClock) wakeLoop() {
	if l := c.loop.Load(); l != nil {
		l.inbox.wake()
	}
}

func (c *FakeClock) attach(l *Loop) error {
	if !c.loop.CompareAndSwap(nil, l) {
		return errors.New("loop: the FakeClock is in use by another open loop")
	}
	return nil
}

func (c *FakeClock) detach() { c.loop.Store(nil) }
