package storm_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/seeded"
	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestAPlanStaysWithinItsLimits(t *testing.T) {
	hosts := []string{"client", "a", "b", "c"}
	for seed := range seeded.Key(200) {
		length := []time.Duration{1, time.Millisecond, time.Minute, math.MaxInt64 - time.Second}[seed%4]
		faults := storm.Plan(seed.Rand(), storm.Options{
			Start: time.Second, Length: length, Classes: 0xff, Hosts: hosts[:2+seed%3], Machines: hosts[1 : 2+seed%3],
		})
		if len(faults) < 10 || len(faults) > 80 {
			t.Fatalf("seed %d has %d faults", seed, len(faults))
		}
		for _, f := range faults {
			outage := f.Kind == storm.Kill || f.Kind == storm.Crash
			switch {
			case f.At < time.Second || f.At-time.Second >= length || f.Length < 0:
				t.Errorf("%v is outside the storm, at %v", &f, f.At)
			case f.Kind > storm.Reset && slices.Contains(f.Hosts, "client"):
				t.Errorf("%v harms the client", &f)
			case slices.ContainsFunc(f.Rates, func(rate float64) bool { return rate < 0.9 || rate > 1.1 }):
				t.Errorf("%v drifts too far", &f)
			case outage && f.Aim.After != 0 && f.Aim.After != storm.Return && (f.Aim.Delay < time.Millisecond || f.Aim.Delay > 20*time.Millisecond):
				t.Errorf("%v is aimed %v after its activity", &f, f.Aim.Delay)
			}
		}
	}
}

// A restart hides a bug that leaves wrong state in memory, or a stale message on its way.
func TestSomeStormsHaveLongAbsencesAndNoRestart(t *testing.T) {
	hosts, found := []string{"a", "b", "c"}, 0
	for seed := range seeded.Key(1000) {
		faults := storm.Plan(seed.Rand(), storm.Options{
			Length: time.Minute, Classes: storm.Partitions | storm.Stalls | storm.Kills | storm.Crashes, Hosts: hosts, Machines: hosts,
		})
		restarts := slices.ContainsFunc(faults, func(f storm.Fault) bool { return f.Kind == storm.Kill || f.Kind == storm.Crash })
		if !restarts && slices.ContainsFunc(faults, func(f storm.Fault) bool { return f.Long }) {
			found++
		}
	}
	if found < 80 {
		t.Errorf("%d of 1,000 storms have a long absence and no restart, want at least 80", found)
	}
}

func TestTheDriverAimsFlapsAndUndoes(t *testing.T) {
	var a agenda.Agenda
	var got testutil.Events
	onA := []string{"a"}
	d := storm.Start(&a, []*storm.Fault{
		{Kind: storm.Crash, Hosts: onA, At: 10, Length: 1, Aim: storm.Aim{After: storm.SendAfterWrite, Delay: 2, Timeout: 100, AnyHost: true}},
		{Kind: storm.Kill, Hosts: onA, At: 10, Length: 1, Aim: storm.Aim{After: storm.Sync, Delay: 2, Timeout: 100}},
		{Kind: storm.Partition, Hosts: onA, At: 200, Length: 30, Period: 10},
		{Kind: storm.Stall, Hosts: onA, At: 900, Length: 500},
	}, 1000, func(f *storm.Fault) func() {
		got.Add("%d: %s", a.Now(), f.Action())
		return func() { got.Add("%d: undo", a.Now()) }
	})
	for at, activity := range map[time.Duration]storm.Activity{5: storm.Send, 20: storm.Send, 30: storm.Write, 40: storm.Sync, 50: storm.Send} {
		a.Set(&agenda.Entry{Fire: func() { d.Note("b", activity) }}, at)
	}
	a.Set(&agenda.Entry{Fire: d.Stop}, 1000)
	for _, ok := a.Next(); ok; _, ok = a.Next() {
		a.Advance()
	}
	got.Want(t, "52: crash b", "53: undo", "110: kill a", "111: undo",
		"200: partition among a", "210: undo", "220: partition among a", "230: undo", "900: stall a", "1000: undo")
}

func TestRareActivitiesAndReturnsTriggerTheirFaults(t *testing.T) {
	var a agenda.Agenda
	var got testutil.Events
	onA, both := []string{"a"}, []string{"a", "b"}
	d := storm.Start(&a, []*storm.Fault{
		{Kind: storm.Kill, Hosts: onA, Length: 1, Aim: storm.Aim{After: storm.Write, Delay: 1, Timeout: 500}},
		{Kind: storm.Crash, Hosts: onA, Length: 1, Aim: storm.Aim{After: storm.Rewrite, Delay: 1, Timeout: 500}},
		{Kind: storm.Crash, Hosts: both, Length: 1, Aim: storm.Aim{After: storm.Return, Timeout: 500}},
		{Kind: storm.Stall, Hosts: onA, At: 100, Length: 200, Long: true},
	}, 1000, func(f *storm.Fault) func() {
		got.Add("%d: %s", a.Now(), f.Action())
		return func() {}
	})
	for _, at := range []time.Duration{10, 20} {
		a.Set(&agenda.Entry{Fire: func() { d.Note("a", storm.Rewrite) }}, at)
	}
	for _, ok := a.Next(); ok; _, ok = a.Next() {
		a.Advance()
	}
	got.Want(t, "11: crash a", "21: kill a", "100: stall a", "300: crash a, b")
}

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
