package explore

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Range runs a test in a subtest for each seed from 0 to seeds-1, as loopsim.Explore describes.
func Range(t *testing.T, seeds int, newWorld NewWorld) {
	t.Helper()
	e := &exploration{search: newSearch(t, newWorld), t: t}
	e.id.Call = countCall(t)
	if e.child != nil {
		e.serveParent()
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
	if isRequested && !r.has(requested) && !e.try(requested) {
		return
	}
	if !replaced && !isRequested && e.ran == seeds {
		for _, what := range e.situations.missed() {
			t.Errorf("loopsim: Sometimes(%q) was false at every call in all %d seeds", what, seeds)
		}
	}
	if e.replay == nil {
		e.audit.run(t, e.id, e.addressOf)
	}
}

// An exploration is one call of Range.
type exploration struct {
	*search
	t        *testing.T
	ran      int  // seeds that -run and -skip have let through
	numbered bool // package testing has added #01 or the like to a subtest's name
}

// serveParent does what the parent process has asked for, if that concerns this call of Range.
func (e *exploration) serveParent() {
	switch {
	case e.child.Search != e.id:
	case e.child.Audit != nil:
		e.auditSeeds()
	default:
		e.try(e.replay.seed)
	}
}

// try runs one seed as a subtest, and reports whether it passed.
func (e *exploration) try(seed uint64) bool {
	name := subtestName(seed)
	return e.t.Run(name, func(t *testing.T) {
		e.ran++
		// After an earlier Range in e.t the names repeat, and a replay may number them differently.
		e.numbered = e.numbered || !strings.HasSuffix(t.Name(), name)
		e.runSeed(t, seed, e.addressOf(seed))
	})
}

func subtestName(seed uint64) string { return "seed=" + strconv.FormatUint(seed, 10) }

func (e *exploration) addressOf(seed uint64) address {
	return address{test: e.t.Name() + "/" + subtestName(seed), numbered: e.numbered}
}

// rangeCalls counts the calls of Range in each running test.
var rangeCalls sync.Map // from *testing.T to int

// countCall counts a call of Range, and returns how many t has made before it.
func countCall(t *testing.T) int {
	before, found := rangeCalls.LoadOrStore(t, 0)
	if !found {
		t.Cleanup(func() { rangeCalls.Delete(t) })
	}
	rangeCalls.Store(t, before.(int)+1)
	return before.(int)
}

// fuzzRerunTime bounds a seed and its reruns in a worker of the fuzzing engine,
// which takes the worker for hung when one input has run for ten seconds.
const fuzzRerunTime = 8 * time.Second

// Fuzz runs a test on Go's fuzzing engine, as loopsim.Fuzz describes.
func Fuzz(f *testing.F, newWorld NewWorld) {
	f.Helper()
	s := newSearch(f, newWorld)
	if flag.Lookup("test.fuzzworker").Value.String() == "true" {
		s.seedTime = fuzzRerunTime
	}
	seeds := seedRange{0, firstReplayed - 1}
	if s.replay != nil {
		seeds = seedRange{s.replay.seed, s.replay.seed}
	}
	// The engine changes an integer by small steps only. A seed in one piece would keep
	// it to a few hundred seeds, and in four it reaches billions.
	for seed := range seeds.all {
		f.Add(uint16(seed), uint16(seed>>16), uint16(seed>>32), uint16(seed>>48))
	}
	first := address{test: f.Name() + "/seed#0", needsSeed: true}
	f.Fuzz(func(t *testing.T, a, b, c, d uint16) {
		s.runSeed(t, uint64(a)|uint64(b)<<16|uint64(c)<<32|uint64(d)<<48, first)
	})
}

const seedsVariable = "TICKLOOP_SEEDS"

// A seedRange includes both its ends.
type seedRange struct{ from, to uint64 }

func (r seedRange) has(seed uint64) bool { return r.from <= seed && seed <= r.to }

func (r seedRange) all(yield func(uint64) bool) {
	for seed := r.from; yield(seed) && seed < r.to; {
		seed++
	}
}

// seedsFromEnvironment returns the range in TICKLOOP_SEEDS, or usual if that is empty.
func seedsFromEnvironment(usual seedRange) (r seedRange, replaced bool, err error) {
	value := os.Getenv(seedsVariable)
	if value == "" {
		return usual, false, nil
	}
	first, last, _ := strings.Cut(value, "-")
	from, fromErr := strconv.ParseUint(first, 10, 64)
	to, toErr := strconv.ParseUint(last, 10, 64)
	if fromErr != nil || toErr != nil || from > to {
		return r, false, fmt.Errorf("loopsim: %s is %q; want from-to with from <= to, as in 0-999", seedsVariable, value)
	}
	return seedRange{from, to}, true, nil
}

var seedInPattern = regexp.MustCompile(`/\^?seed=(\d+)`)

// requestedSeed returns the seed that the -run flag names, if it names one.
func requestedSeed() (seed uint64, ok bool) {
	match := seedInPattern.FindStringSubmatch(flag.Lookup("test.run").Value.String())
	if match == nil {
		return 0, false
	}
	seed, err := strconv.ParseUint(match[1], 10, 64)
	return seed, err == nil
}
