package loopsim

import (
	"flag"
	"testing"
	"time"
)

// fuzzRerunTime bounds a seed and its reruns in a worker of the fuzzing engine,
// which takes the worker for hung when one input has run for ten seconds.
const fuzzRerunTime = 8 * time.Second

// Fuzz is [Explore] on Go's fuzzing engine. With go test -fuzz it tries seeds on every
// core until one fails or -fuzztime is up, and keeps a failing seed in testdata. A plain
// go test runs seeds 0 to 3, and those in testdata. [World.Sometimes] is not judged.
//
// Fuzz calls f.Add and f.Fuzz, so the caller must not.
func Fuzz(f *testing.F, test func(*testing.T, *World)) {
	f.Helper()
	mustHaveFunc("Fuzz", test != nil)
	s := newSearch(f, test)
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
	first := address{pattern: runPattern(f.Name()+"/seed#0", false), needsSeed: true}
	f.Fuzz(func(t *testing.T, a, b, c, d uint16) {
		s.runSeed(t, uint64(a)|uint64(b)<<16|uint64(c)<<32|uint64(d)<<48, first)
	})
}
