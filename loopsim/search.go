package loopsim

import (
	"fmt"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sim/trace"
)

// The seeds below firstReplayed, and every replayEvery-th, are run twice to check that they replay.
const (
	firstReplayed = 4
	replayEvery   = 16
)

// A search is what Explore and Fuzz have in common: it runs a test under one seed
// at a time, and reports a seed that fails.
type search struct {
	id         searchID
	test       func(*testing.T, *World)
	replay     *replay       // nil unless TICKLOOP_REPLAY is set
	rerun      *rerunRequest // nil unless this process is a rerun for another
	seedTime   time.Duration // if it is not zero, reruns end this long after their seed began
	situations situations    // of all seeds so far
}

// A searchID tells a search from all others in the test binary.
type searchID struct {
	Test string
	Call int // how many calls of Explore came before it in that test
}

func newSearch(tb testing.TB, test func(*testing.T, *World)) *search {
	tb.Helper()
	s := &search{id: searchID{Test: tb.Name()}, test: test}
	var err error
	if s.replay, err = replayFromEnvironment(); err != nil {
		tb.Fatal(err)
	}
	if s.rerun, err = rerunFromEnvironment(); err != nil {
		tb.Fatal(err)
	}
	return s
}

// runSeed runs the test in t. If it fails, the report tells how to reach it again at addr.
func (s *search) runSeed(t *testing.T, seed uint64, addr address) {
	var runs []*World
	began, returned := time.Now(), false
	t.Cleanup(func() { // so that it also follows t.Fatal and a panic
		last := runs[len(runs)-1]
		last.situations.addTo(&s.situations)
		if last.handlerPanic != nil && !t.Failed() { // the test has ignored Run's error
			t.Error(last.handlerPanic)
		}
		differs := len(runs) == 2 && !t.Skipped() && reportDifference(t, seed, runs[0], last)
		failed := t.Failed() || !returned && !t.Skipped()
		switch {
		case s.rerun != nil:
			s.rerun.answer(t, failed, last)
		case failed:
			f := newFailure(replay{seed, last.storms.only}, addr, last)
			if !differs && !f.stalled {
				f.investigate(s.id, s.rerunDeadline(t, began))
			}
			fmt.Fprint(t.Output(), f.report())
		}
	})

	twice := (seed < firstReplayed || seed%replayEvery == 0) && s.rerun == nil
	runOnce := func() *World {
		w := s.newWorld(seed, twice)
		runs = append(runs, w)
		s.test(t, w)
		return w
	}
	if s.rerun != nil {
		s.rerun.answer(t, true, nil) // which stands if the test ends the process
	}
	if w := runOnce(); twice && !t.Failed() && w.bubble == nil {
		runOnce()
	}
	returned = true
}

func (s *search) newWorld(seed uint64, withHistory bool) *World {
	w := New(seed)
	w.searched, w.log.TaskName = true, w.runningTask
	if withHistory {
		w.log.History = new(trace.History)
	}
	if s.replay != nil && s.replay.seed == seed {
		w.storms.only = s.replay.faults
	}
	return w
}

// rerunDeadline returns when the reruns of a failing seed must end, so that its report is still printed.
func (s *search) rerunDeadline(t *testing.T, seedBegan time.Time) time.Time {
	left := rerunTime
	if deadline, ok := t.Deadline(); ok {
		left = min(left, time.Until(deadline)/2)
	}
	if s.seedTime > 0 {
		left = min(left, s.seedTime-time.Since(seedBegan))
	}
	return time.Now().Add(left)
}

// reportDifference fails t and returns true if two runs of a seed were not the same.
func reportDifference(t *testing.T, seed uint64, first, second *World) bool {
	difference := trace.Difference(&first.log, &second.log)
	if difference != "" {
		t.Fail()
		fmt.Fprintf(t.Output(), "loopsim: seed %d does not replay: %s\n"+
			"Look for goroutines, map order, time.Now, unseeded random numbers, and state left by the first run.\n", seed, difference)
	}
	return difference != ""
}

// runningTask returns the name of the task that is running on a host, or "".
func (w *World) runningTask(host int32) string {
	if p := w.stepping; p != nil && p.host.node.ID == host {
		return p.inner.TaskName()
	}
	return ""
}

// UnhandledPanic is called by package loopnet when a connection's handler or callback
// has panicked, and there is no error handler to take it. Under Explore and Fuzz that ends the run.
func (p *process) UnhandledPanic(err error) {
	if w := p.world; w.searched {
		w.handlerPanic = fmt.Errorf("loopsim: host %q at %v: %w", p.host.name, w.agenda.Now(), err)
		w.fail(w.handlerPanic)
	}
}
