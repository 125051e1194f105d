package storm_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestShrinkLeavesOnlyWhatIsNeeded(t *testing.T) {
	all := make([]int, 80)
	for i := range all {
		all[i] = i
	}
	for _, needed := range [][]int{{}, {0}, {79}, {3, 41}, {7, 8, 60}} {
		tries := 0
		got := storm.Shrink(t.Context(), all, func(faults []int) ([]int, bool) {
			tries++
			return faults, !slices.ContainsFunc(needed, func(n int) bool { return !slices.Contains(faults, n) })
		})
		testutil.Equal(t, fmt.Sprint(got), fmt.Sprint(needed))
		if tries > 100 {
			t.Errorf("finding %v took %d tries", needed, tries)
		}
	}
}

func TestShrinkEscapesFromFaultsThatOnlySetUpTheTiming(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
	got := storm.Shrink(t.Context(), all, func(faults []int) ([]int, bool) {
		return faults, len(faults) == len(all) || len(faults) <= 5 && slices.Contains(faults, 9) && slices.Contains(faults, 11)
	})
	testutil.Equal(t, fmt.Sprint(got), "[9 11]")
}

func TestShrinkBringsBackAFaultThatGivesBetterTiming(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
	got := storm.Shrink(t.Context(), all, func(faults []int) ([]int, bool) {
		if len(faults) == 0 || len(faults) > 4 {
			return []int{6, 7, 8, 9}, len(faults) > 0
		}
		return faults, slices.Equal(faults, []int{2, 9})
	})
	testutil.Equal(t, fmt.Sprint(got), "[2 9]")
}

func TestShrinkKeepsItsBestWhenTimeIsUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	got := storm.Shrink(ctx, []int{1, 2, 3, 4}, func(faults []int) ([]int, bool) {
		if len(faults) > 0 {
			cancel()
		}
		return faults, len(faults) > 0
	})
	testutil.Equal(t, len(got), 2)
}
