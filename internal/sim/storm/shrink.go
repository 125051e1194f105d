package storm

import (
	"context"
	"slices"
)

// Shrink returns a short sublist of faults for which fails still reports true, or
// faults itself if it finds none. Unless ctx ends first, no single fault can be left
// out of the result.
//
// When fails reports true it also returns the faults that the run needed at most,
// which may be fewer than it was given: those that began before the failure.
func Shrink(ctx context.Context, faults []int, fails func([]int) (needed []int, failed bool)) []int {
	try := func(fewer []int) bool {
		if ctx.Err() != nil {
			return false
		}
		needed, failed := fails(fewer)
		if failed {
			faults = needed
		}
		return failed
	}
	if len(faults) == 0 || try(nil) {
		return faults
	}
	// Leave out ever shorter stretches. Single faults are tried until none can go,
	// since leaving one out may make another unnecessary.
	for size := (len(faults) + 1) / 2; len(faults) > 1 && ctx.Err() == nil; size = (min(size, len(faults)) + 1) / 2 {
		before := len(faults)
		for start := 0; start < len(faults); {
			fewer := slices.Concat(faults[:start], faults[min(start+size, len(faults)):])
			if len(fewer) == 0 || !try(fewer) {
				start += size
			}
		}
		if size == 1 && len(faults) == before {
			break
		}
	}
	return faults
}
