package loop

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
)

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
	kind  string
	name  string
	code  uintptr // a function to show in place of name
	level busyLevel
	check func() bool // nil once removed
}

func (e *busyEntry) String() string {
	if e.code != 0 {
		return e.kind + " " + describeCode(e.code)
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

func (r *busyRegistry) hasChecks() bool { return r.checks.Len() > 0 }
func (r *busyRegistry) keptAlive() bool { return r.keepAlives.Load() > 0 }

// level returns the highest level among the holds, and the checks for which ask returns true.
func (r *busyRegistry) level(ask func(*busyEntry) bool) busyLevel {
	level := notBusy
	if r.hasChecks() {
		r.scratch = slices.AppendSeq(r.scratch[:0], r.checks.All()) // a copy, as a check may remove others
		for _, e := range r.scratch {
			if e.level > level && ask(e) {
				level = e.level
			}
		}
		clear(r.scratch)
	}
	if r.holds.Load() > 0 {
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
