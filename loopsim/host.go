package loopsim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	simdisk "github.com/tickloop/tickloop/internal/sim/disk"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A host is a machine. It runs one process at a time, and outlives them all.
type host struct {
	name     string
	main     func(*loop.Task, *loopnet.Network) error
	node     *network.Node
	rand     *rand.Rand // seeds the loop of each boot, and draws the delays of jobs
	clock    hostClock
	disk     *hostDisk
	powered  bool
	heldDown int      // how many faults of storms keep it down
	process  *process // nil while it is down
}

func (w *World) addHost(name string, main func(*loop.Task, *loopnet.Network) error) *host {
	node, err := w.net.AddNode(name)
	if err != nil {
		panicMisuse("Host", "%q: %v", name, err)
	}
	h := &host{name: name, main: main, node: node, clock: hostClock{scriptRate: 1}}
	h.rand = w.newHostRand(h, forProcess)
	h.disk = w.newDisk(h)
	w.hosts = append(w.hosts, h)
	return h
}

func (h *host) isClient() bool { return h.name == clientName }

func (w *World) find(caller, name string) *host {
	node := w.net.Node(name)
	if node == nil {
		panicMisuse(caller, "no host is named %q", name)
	}
	return w.hosts[node.ID]
}

// A host is in one of three states:
//
//	up           it has a process; a kill, a stop or an exit leaves it idle, and a crash leaves it off
//	idle         it has power and no process; a boot brings it up, and a crash leaves it off
//	off          it has no power; a boot brings it up
//
// The end of Run leaves every host off, without harm to its disk.

// Crash cuts a host's power. Its disk loses some of what was not synced, its sockets
// go silent without a word to their peers, and its helper jobs are dropped. What it
// has already sent may still arrive.
//
// Then its loop is closed. Deferred calls run but reach neither disk nor network, and
// the errors of its tasks no longer count, unless they are panics. A host that crashes
// itself is cut off at once, and closed when its turn ends.
//
// A host that was killed or has stopped still has power to lose. One that has crashed
// is left alone. Crash panics for "client".
//
// Closing follows the loop's usual rules, so a task whose sleep ended during a stall runs once more.
func (w *World) Crash(name string) { w.crash(w.findServer("Crash", name)) }

// Kill ends a host's process as SIGKILL does, and leaves its machine running. Nothing
// that it wrote is lost, and nothing is synced, so a later Crash can still lose it.
// A write of several pages that is in progress may be cut short.
// After one latency its peers get an EOF or a reset, and dials are refused.
//
// Its loop is closed as in Crash. A host that is down is left alone. Kill panics for "client".
func (w *World) Kill(name string) { w.kill(w.findServer("Kill", name)) }

// Restart runs a host's main again on a new loop. A host that is up crashes first. One
// that has crashed resets an earlier connection when the peer next writes to it, or sends
// a keep-alive probe. Restart panics for "client".
func (w *World) Restart(name string) {
	h := w.findServer("Restart", name)
	if h.process != nil {
		w.crash(h)
	}
	if h.process == nil { // a deferred call may have restarted it
		w.boot(h)
	}
}

// Up reports whether a host has a process. It is false from the instant of a Crash or a
// Kill, and so during the deferred calls that follow. It is also false once a host has
// stopped or exited, after Run, and for "client" before Run.
func (w *World) Up(name string) bool { return w.find("Up", name).process != nil }

func (w *World) findServer(caller, name string) *host {
	h := w.find(caller, name)
	if h.isClient() {
		panicMisuse(caller, "%q runs the script, and must stay up", name)
	}
	return h
}

func (w *World) crash(h *host) {
	if !h.powered {
		return
	}
	w.record(trace.Crash, h, 0)
	p := h.powerOff()
	h.disk.Crash(func(lost simdisk.Loss) { w.log.RecordLoss(w.agenda.Now(), h.node.ID, lost.Path, lost.What) })
	if p != nil {
		p.closeUnlessStepping()
	}
}

// powerOff takes h out of the world. It returns the process, if there was one, for the caller to close.
func (h *host) powerOff() *process {
	p := h.process
	if p != nil {
		p.disconnect()
	}
	h.powered = false
	h.node.Crash()
	return p
}

func (w *World) kill(h *host) {
	if p := h.process; p != nil {
		w.record(trace.Kill, h, 0)
		p.terminate()
	}
}

// Stall has a host run nothing for d of the world's time, as in a long pause for
// garbage collection. Its clock moves on, and its sockets go on connecting and
// buffering. Stalls that overlap end with the later one. Stall does nothing to a
// host that is down, as "client" is before Run.
func (w *World) Stall(name string, d time.Duration) {
	h := w.find("Stall", name)
	if d < 0 {
		panicMisuse("Stall", "the duration %v is negative", d)
	}
	p := h.process
	if p == nil {
		return
	}
	w.record(trace.Stall, h, int64(d))
	if until := w.agenda.After(d); d > 0 && until > p.stall.until {
		p.stall.until = until
		p.unschedule()
		w.agenda.Set(&p.stall.end, until)
	}
}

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
		panicMisuse("SetClockRate", "want a positive, finite rate, not %v", rate)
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
