package loop

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/traceback"
)

// Hold keeps a paused clock from jumping until release is called. Any goroutine
// may call either function, and release may be called more than once. The name appears in dumps.
func (l *Loop) Hold(name string) (release func()) {
	return l.register(&busyEntry{kind: "hold", name: name, level: working})
}

// KeepAlive says that something outside may still wake the loop: jumps go on,
// but no deadlock is reported until release is called. Any goroutine may call
// either, and release more than once.
func (l *Loop) KeepAlive(name string) (release func()) {
	return l.register(&busyEntry{kind: "keep-alive", name: name})
}

// register adds a hold, a helper job or a keep-alive to the busy registry.
func (l *Loop) register(e *busyEntry) (release func()) {
	e.owner = l
	l.busy.add(e)
	l.noteBusyChange()
	return func() {
		l.busy.remove(e)
		l.noteBusyChange()
	}
}

// noteBusyChange has an idle loop decide again what to do with its clock.
func (l *Loop) noteBusyChange() {
	if l.env.SkipsIdleTime() {
		l.inbox.wake()
	}
}

// AddBusyCheck keeps a paused clock from jumping while check returns true. The
// loop asks before each jump and at least every 10 ms while it is held. On real
// time only Dump asks.
func (l *Loop) AddBusyCheck(name string, check func() bool) (remove func()) {
	return l.addCheck(&busyEntry{kind: "busy check", name: name, level: working, check: check})
}

// AddTransitCheck is AddBusyCheck for something that should take no virtual
// time, such as bytes between two of the loop's own sockets: while check returns
// true the clock stands still, with or without FreezeWhileBusy. No timeout can
// end such a wait, so check must turn false by itself.
func (l *Loop) AddTransitCheck(name string, check func() bool) (remove func()) {
	return l.addCheck(&busyEntry{kind: "transit check", name: name, level: inTransit, check: check})
}

func (l *Loop) addCheck(e *busyEntry) (remove func()) {
	l.mustBeOnLoop()
	misuse.MustHaveFunc("loop: "+e.kind, e.check != nil)
	e.owner = l
	l.busy.addCheck(e)
	return func() { l.busy.removeCheck(e) }
}

// ask runs a check as a callback, unless it has been removed.
func (l *Loop) ask(e *busyEntry) (busy bool) {
	l.call(func() { busy = e.check != nil && e.check() })
	return busy
}

// A busyLevel says how firmly a paused clock is held. The highest one counts.
type busyLevel uint8

const (
	notBusy   busyLevel = iota
	working             // no jump; the clock may follow real time
	inTransit           // no jump; the clock stands still
)

// The busyRegistry knows who keeps a paused clock from jumping, and who may still wake the loop.
type busyRegistry struct {
	holds, keepAlives atomic.Int64
	scratch           []*busyEntry // for level
	jobLevel          busyLevel    // of a helper job

	mu      sync.Mutex
	entries container.List[*busyEntry] // holds, helper jobs and keep-alives
	checks  container.List[*busyEntry] // changed only on the loop, which may therefore read it unlocked
}

// A busyEntry is a hold, a helper job, a keep-alive or a check.
type busyEntry struct {
	node  container.Node[*busyEntry]
	owner *Loop
	kind  string
	name  string
	code  traceback.Code // a function to show in place of name
	level busyLevel
	check func() bool // nil once removed
}

func (e *busyEntry) String() string {
	if e.code != 0 {
		return e.kind + " " + e.code.String()
	}
	return e.kind + " " + strconv.Quote(e.name)
}

// add and remove may be called from any goroutine.
func (r *busyRegistry) add(e *busyEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries.Push(&e.node, e)
	r.counter(e).Add(1)
}

func (r *busyRegistry) remove(e *busyEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries.Remove(&e.node) {
		r.counter(e).Add(-1)
	}
}

func (r *busyRegistry) counter(e *busyEntry) *atomic.Int64 {
	if e.level == notBusy {
		return &r.keepAlives
	}
	return &r.holds
}

func (r *busyRegistry) addCheck(e *busyEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checks.Push(&e.node, e)
}

func (r *busyRegistry) removeCheck(e *busyEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checks.Remove(&e.node)
	e.check = nil
}

// removeAllOf forgets the entries and checks of a guest that has closed.
func (r *busyRegistry) removeAllOf(guest *Loop) {
	entries, checks := r.snapshot()
	for _, e := range entries {
		if e.owner == guest {
			r.remove(e)
		}
	}
	for _, e := range checks {
		if e.owner == guest {
			r.removeCheck(e)
		}
	}
}

func (r *busyRegistry) hasChecks() bool { return r.checks.Len() > 0 }
func (r *busyRegistry) mayBeBusy() bool { return r.hasChecks() || r.holds.Load() > 0 }
func (r *busyRegistry) keptAlive() bool { return r.keepAlives.Load() > 0 }

// level returns the highest level among the holds, and the checks for which ask returns true.
// A hold that ends meanwhile counts, since its owner may have sent something that a check was too early for.
func (r *busyRegistry) level(ask func(*busyEntry) bool) busyLevel {
	level, held := notBusy, r.holds.Load() > 0
	if r.hasChecks() {
		r.scratch = slices.AppendSeq(r.scratch[:0], r.checks.All()) // a copy, as a check may remove others
		for _, e := range r.scratch {
			if e.level > level && ask(e) {
				level = e.level
			}
		}
		clear(r.scratch)
	}
	if held || r.holds.Load() > 0 {
		level = max(level, working)
	}
	return level
}

// snapshot may be called from any goroutine.
func (r *busyRegistry) snapshot() (entries, checks []*busyEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(r.entries.All()), slices.Collect(r.checks.All())
}
