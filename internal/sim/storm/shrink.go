package storm

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tickloop/tickloop/internal/sim/seeded"
)

const (
	// Sampling ends at fewEnough faults, or after maxMisses samples in a row have passed.
	fewEnough = 3
	maxMisses = 40
	// maxSwaps is the same limit for samples that bring in another fault.
	maxSwaps = 400
)

// A Trial runs with some of a storm's faults, and reports whether that failed. If so,
// it also returns those that were due before the run ended, as the others had no effect.
type Trial func(faults []int) (due []int, failed bool)

// Shrink returns what the last trial to fail has returned, or faults if none fails.
// It tries ever shorter sublists of faults, which must be in ascending order. Unless
// ctx ends first, no single fault can be left out of the result.
//
// Leaving out a fault changes nothing before it, but may change the timing of all that
// follows. So a fault can seem to be needed though it is no cause, and a list that
// holds the causes fails only with some luck.
func Shrink(ctx context.Context, faults []int, trial Trial) []int {
	s := &shrinker{ctx: ctx, trial: trial, rand: seeded.Key(0).Rand(), best: faults, passed: map[string]bool{}}
	if len(faults) == 0 || s.try(nil) {
		return s.best
	}
	s.trimEnd()
	for before := 0; len(s.best) != before; {
		before = len(s.best)
		s.sample(maxMisses, nil)
		s.removeStretches()
		if len(s.best) == before {
			s.sample(maxSwaps, faults)
		}
	}
	return s.best
}

type shrinker struct {
	ctx    context.Context
	trial  Trial
	rand   *rand.Rand
	best   []int           // the shortest list that is known to fail
	passed map[string]bool // the lists that are known not to
}

// try reports whether a list fails, and then makes it the best.
func (s *shrinker) try(faults []int) bool {
	key := fmt.Sprint(faults)
	if s.ctx.Err() != nil || s.passed[key] {
		return false
	}
	due, failed := s.trial(faults)
	if failed {
		s.best = due
	} else {
		s.passed[key] = true
	}
	return failed
}

// trimEnd searches for the shortest beginning of the list that fails. Its last fault is needed.
func (s *shrinker) trimEnd() {
	for passing := 0; len(s.best)-passing > 1; {
		middle := (passing + len(s.best)) / 2
		if !s.try(s.best[:middle]) {
			passing = middle
		}
	}
}

// removeStretches leaves out ever shorter stretches. Single faults are tried until
// none can go, since leaving one out may make another unnecessary.
func (s *shrinker) removeStretches() {
	for size := (len(s.best) + 1) / 2; size > 0; size = (min(size, len(s.best)) + 1) / 2 {
		before := len(s.best)
		for start := 0; start < len(s.best); {
			if !s.try(slices.Concat(s.best[:start], s.best[min(start+size, len(s.best)):])) {
				start += size
			}
		}
		if size == 1 && len(s.best) == before {
			return
		}
	}
}

// sample tries random parts of the list. As any trial needs luck, many tries at a large
// cut get further than as many small cuts. The last faults are the likeliest causes.
//
// A short list has few parts. So each sample also gets one of spares, if there are any,
// which changes the timing and gives the causes another chance.
func (s *shrinker) sample(limit int, spares []int) {
	for misses := 0; misses < limit && len(s.best) > fewEnough; misses++ {
		share, last := 0.1+0.6*s.rand.Float64(), len(s.best)-1
		var part []int
		for i, fault := range s.best {
			if s.rand.Float64() < share+(1-share)/float64(1+last-i) {
				part = append(part, fault)
			}
		}
		if len(spares) > 0 {
			part = append(part, spares[s.rand.IntN(len(spares))])
			slices.Sort(part)
			part = slices.Compact(part)
		}
		if len(part) < len(s.best) && s.try(part) {
			misses = -1
		}
	}
}

// A Selection says which faults of a world's storms a run keeps. Its zero value keeps all.
type Selection struct {
	Limited bool
	Numbers []int // of the faults that are kept, if Limited is set
}

// Only returns the Selection that keeps just the numbered faults.
func Only(numbers []int) Selection { return Selection{true, numbers} }

// Has reports whether the numbered fault is kept.
func (s Selection) Has(number int) bool { return !s.Limited || slices.Contains(s.Numbers, number) }
