package loop

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
)

// A busyLevel says how firmly the clock is held. The highest one counts.
type busyLevel uint8

const (
	notBusy   busyLevel = iota
	working             // no jump; the clock may follow real time
	inTransit           // no jump; the clock stands still
)

// The busyRegistry knows who keeps a paused clock from jumping.
type busyRegistry struct {
	holds     atomic.Int64
	keptAlive atomic.Int64
	asking    []*claim // scratch for asking the checks

	mu     sync.Mutex
	claims container.List[*claim] // holds, helper jobs and keep-alives
	checks container.List[*claim] // changed only on the loop, which may read it unlocked
}

// A claim is one entry of the registry.
type claim struct {
	node  container.Node[*claim]
	kind  string
	name  string
	code  uintptr // stands in for name
	level busyLevel
	check func() bool // nil once removed
}

func (c *claim) String() string {
	if c.code != 0 {
		return c.kind + " " + describeCode(c.code)
	}
	return c.kind + " " + strconv.Quote(c.name)
}

// Hold keeps a paused clock from jumping until release is called. Any goroutine
// may call either, and release more than once. The name appears in dumps.
func (l *Loop) Hold(name string) (release func()) {
	return l.stake(&claim{kind: "hold", name: name, level: working}, &l.busy.holds)
}

// KeepAlive says that something outside may still wake the loop: jumps go on,
// but no deadlock is reported until release is called. Any goroutine may call
// either, and release more than once.
func (l *Loop) KeepAlive(name string) (release func()) {
	return l.stake(&claim{kind: "keep-alive", name: name}, &l.busy.keptAlive)
}

func (l *Loop) stake(c *claim, count *atomic.Int64) (release func()) {
	r := &l.busy
	r.mu.Lock()
	r.claims.Push(&c.node, c)
	count.Add(1)
	r.mu.Unlock()
	l.noteBusyChange()
	return func() {
		r.mu.Lock()
		if r.claims.Remove(&c.node) {
			count.Add(-1)
		}
		r.mu.Unlock()
		l.noteBusyChange()
	}
}

func (l *Loop) noteBusyChange() {
	if l.clock.fake != nil {
		l.nudge()
	}
}

// AddBusyCheck keeps a paused clock from jumping while check returns true. The
// loop asks before each jump and at least every 10 ms while it is held. On real
// time only Dump asks.
func (l *Loop) AddBusyCheck(name string, check func() bool) (remove func()) {
	return l.addCheck(&claim{kind: "busy check", name: name, level: working, check: check})
}

// AddTransitCheck is AddBusyCheck for something that should take no virtual
// time, such as bytes between two of the loop's own sockets: while check returns
// true the clock stands still, with or without FreezeWhileBusy. No timeout can
// end such a wait, so check must turn false by itself.
func (l *Loop) AddTransitCheck(name string, check func() bool) (remove func()) {
	return l.addCheck(&claim{kind: "transit check", name: name, level: inTransit, check: check})
}

func (l *Loop) addCheck(c *claim) (remove func()) {
	mustHaveFunc(c.kind, c.check != nil)
	r := &l.busy
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checks.Push(&c.node, c)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.checks.Remove(&c.node)
		c.check = nil
	}
}

func (l *Loop) busyLevel() busyLevel {
	r, level := &l.busy, notBusy
	if r.checks.Len() > 0 {
		r.asking = slices.AppendSeq(r.asking[:0], r.checks.All()) // a check may remove others
		for _, c := range r.asking {
			if c.level > level && l.ask(c) {
				level = c.level
			}
		}
		clear(r.asking)
	}
	if r.holds.Load() > 0 {
		level = max(level, working)
	}
	return level
}

func (l *Loop) ask(c *claim) (busy bool) {
	l.call(func() { busy = c.check != nil && c.check() })
	return busy
}

// snapshot may be called from any goroutine.
func (r *busyRegistry) snapshot() (claims, checks []*claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(r.claims.All()), slices.Collect(r.checks.All())
}
