// Package explore runs a test under many seeds. When one fails, it reruns that seed
// in child processes to find the faults that it needs, and prints a report. When none
// does, it audits a few for the use of real files and real time.
// It knows a simulated world only as a [World].
package explore

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A NewWorld returns a fresh world for a seed, whose storms cause only the kept faults.
type NewWorld func(seed uint64, kept storm.Selection) World

// A World is a simulated world, with the test that is to run in it.
type World interface {
	// Test runs the test, once. It may end in a panic or in runtime.Goexit.
	Test(*testing.T)
	// Log returns the log of the world's events.
	Log() *trace.Log
	// SetAuditor may be called before Test.
	SetAuditor(Auditor)
	// Outcome may be called once Test has ended.
	Outcome() Outcome
}

// An Outcome is what a world knows of its run. Whether the test failed is for its T to say.
type Outcome struct {
	Situations   *Situations
	HandlerPanic error // a panic that no connection's error handler took, or a stall; it fails the seed even if the test ignores it
	InBubble     bool

	// Stalled says that the world was given up, maybe in the middle of a step.
	// Its Log is then not safe to read, and the fields below are not set. It is not
	// rerun, as each rerun would take as long again.
	Stalled bool

	Elapsed  time.Duration // of the world's time
	HadStorm bool
	Planned  []*storm.Fault // the faults of all its storms, kept or not, by number
}

// The seeds below firstReplayed, and every replayEvery-th, are run twice to check that they replay.
const (
	firstReplayed = 4
	replayEvery   = 16
)

// A search is what Range and Fuzz have in common: it runs a test under one seed
// at a time, and reports a seed that fails.
type search struct {
	id         searchID
	newWorld   NewWorld
	replay     *replay       // nil unless TICKLOOP_REPLAY is set
	child      *childRequest // nil unless this process works for another
	seedTime   time.Duration // if it is not zero, reruns end this long after their seed began
	situations Situations    // of all seeds so far
	audit      audit
}

// A searchID tells a search from all others in the test binary.
type searchID struct {
	Test string
	Call int // how many calls of Range came before it in that test
}

func newSearch(tb testing.TB, newWorld NewWorld) *search {
	tb.Helper()
	s := &search{id: searchID{Test: tb.Name()}, newWorld: newWorld}
	var err error
	s.replay, err = replayFromEnvironment()
	if err != nil {
		tb.Fatal(err)
	}
	s.child, err = childRequestFromEnvironment()
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

// runSeed runs the test in t. If it fails, the report tells how to reach it again at addr.
func (s *search) runSeed(t *testing.T, seed uint64, addr address) {
	r := replay{seed: seed}
	replayed := s.replay != nil && s.replay.seed == seed
	if replayed {
		r = *s.replay
	}
	var w World
	var firstRun *trace.Log // nil unless w is the second
	began, returned := time.Now(), false
	t.Cleanup(func() { // so that it also follows t.Fatal and a panic
		last := w.Outcome()
		last.Situations.addTo(&s.situations)
		if last.HandlerPanic != nil && !t.Failed() { // the test has ignored Run's error
			t.Error(last.HandlerPanic)
		}
		differs := firstRun != nil && !t.Skipped() && reportDifference(t, seed, firstRun, w.Log())
		failed := t.Failed() || !returned && !t.Skipped()
		switch {
		case s.child != nil && failed:
			s.child.answer(t, rerunAnswer{Failed: true, Summary: summarize(w, r.faults)})
		case s.child != nil:
			s.child.answer(t, rerunAnswer{})
		case failed:
			f := &failure{replay: r, addr: addr, first: last, summary: summarize(w, r.faults)}
			if !differs && !last.Stalled {
				f.investigate(s.id, s.rerunDeadline(t, began))
			}
			fmt.Fprint(t.Output(), f.report())
		case !t.Skipped():
			s.audit.consider(seed, time.Since(began))
			s.audit.traced = s.audit.traced || w.Log().Traced()
		}
	})

	twice := (seed < firstReplayed || seed%replayEvery == 0) && s.child == nil
	runOnce := func() {
		w = s.newWorld(seed, r.faults)
		if twice {
			w.Log().History = new(trace.History)
		}
		if replayed { // the run is expected to fail
			w.Log().KeepSurroundings()
		}
		WithSeedLabel(t, seed, func() { w.Test(t) })
	}
	if s.child != nil {
		s.child.answer(t, rerunAnswer{Failed: true}) // this stands if the test ends the process
	}
	runOnce()
	if twice && !t.Failed() && !w.Outcome().InBubble && !w.Outcome().Stalled {
		firstRun = w.Log().Past()
		runOnce()
	}
	returned = true
}

// rerunDeadline returns when the reruns of a failing seed must end, so that its report is still printed.
func (s *search) rerunDeadline(t *testing.T, seedBegan time.Time) time.Time {
	left := timeLeft(t, rerunTime)
	if s.seedTime > 0 {
		left = min(left, s.seedTime-time.Since(seedBegan))
	}
	return time.Now().Add(left)
}

// timeLeft returns wanted, or less if child processes that took so long would bring t near its timeout.
func timeLeft(t *testing.T, wanted time.Duration) time.Duration {
	if deadline, ok := t.Deadline(); ok {
		return min(wanted, time.Until(deadline)/2)
	}
	return wanted
}

// reportDifference fails t and returns true if two runs of a seed were not the same.
func reportDifference(t *testing.T, seed uint64, first, second *trace.Log) bool {
	difference := trace.Difference(first, second, "first run", "second run")
	if difference != "" {
		t.Fail()
		fmt.Fprintf(t.Output(), "loopsim: seed %d does not replay: %s\n"+
			"Look for goroutines, map order, time.Now, unseeded random numbers, and state left by the first run.\n", seed, difference)
	}
	return difference != ""
}

// Situations records which of those given to World.Sometimes have happened. Any goroutine may use it.
type Situations struct {
	mu       sync.Mutex
	happened map[string]bool
}

// Note records one call of Sometimes.
func (s *Situations) Note(what string, happened bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.happened == nil {
		s.happened = map[string]bool{}
	}
	s.happened[what] = s.happened[what] || happened
}

func (s *Situations) addTo(total *Situations) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for what, happened := range s.happened {
		total.Note(what, happened)
	}
}

// missed returns, in order, those that have never happened.
func (s *Situations) missed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.happened)), func(what string) bool { return s.happened[what] })
}
