package loopsim

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// Explore calls test with a new world for each seed from 0 to seeds-1, in subtests
// named seed=N, and stops at the first that fails. It then prints a report: each host's
// last log lines, the last events, and the command that replays them. A seed also
// fails if a connection's handler or callback panics and no loopnet.WithErrorHandler
// takes the panic. If every seed passes, Explore judges the calls of [World.Sometimes].
//
// If the failing seed had a storm, Explore first reruns it with fewer faults, for ten
// seconds at most, and reports the shortest run that fails in any way. The reruns are
// child processes of the test binary, with its flags and environment.
//
// TICKLOOP_SEEDS=from-to in the environment replaces the range, and includes both
// ends. A seed that the -run flag names is run even if it is outside the range.
//
// Seeds 0 to 3, and every sixteenth, are run twice in their subtest, which fails
// with the first event that differs unless the runs are the same. So test must
// make all its state afresh, and must not call t.Parallel. A world in a bubble need
// not replay, and is not checked: if it fails, other than by a stall, the report says
// how often it failed again.
func Explore(t *testing.T, seeds int, test func(*testing.T, *World)) {
	t.Helper()
	mustHaveFunc("Explore", test != nil)
	if seeds <= 0 {
		misuse("Explore", "the number of seeds must be positive, not %d", seeds)
	}
	e := &exploration{search: newSearch(t, test), t: t}
	e.id.Call = countExplores(t)
	if e.rerun != nil {
		if e.rerun.Search == e.id {
			e.try(e.replay.seed)
		}
		return
	}
	r, replaced, err := seedsFromEnvironment(seedRange{0, uint64(seeds) - 1})
	if err != nil {
		t.Fatal(err)
	}
	for seed := range r.all {
		if !e.try(seed) {
			return
		}
	}
	requested, isRequested := requestedSeed()
	if isRequested && !r.has(requested) {
		e.try(requested)
	}
	if !replaced && !isRequested && e.ran == seeds {
		for _, what := range e.situations.missed() {
			t.Errorf("loopsim: Sometimes(%q) was false at every call in all %d seeds", what, seeds)
		}
	}
}

// An exploration is one call of Explore.
type exploration struct {
	*search
	t        *testing.T
	ran      int  // seeds that -run and -skip have let through
	numbered bool // package testing has added #01 or the like to a subtest's name
}

// try runs one seed as a subtest, and reports whether it passed.
func (e *exploration) try(seed uint64) bool {
	name := fmt.Sprintf("seed=%d", seed)
	return e.t.Run(name, func(t *testing.T) {
		e.ran++
		// After an earlier Explore in e.t the names repeat, and a replay may number them differently.
		e.numbered = e.numbered || !strings.HasSuffix(t.Name(), name)
		e.runSeed(t, seed, address{pattern: runPattern(e.t.Name()+"/"+name, e.numbered)})
	})
}

// exploreCalls counts the calls of Explore in each running test.
var exploreCalls sync.Map // from *testing.T to int

// countExplores returns how many times t has called Explore before.
func countExplores(t *testing.T) int {
	before, found := exploreCalls.LoadOrStore(t, 0)
	if !found {
		t.Cleanup(func() { exploreCalls.Delete(t) })
	}
	exploreCalls.Store(t, before.(int)+1)
	return before.(int)
}
