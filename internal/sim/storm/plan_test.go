package storm_test

import (
	"math"
	"slices"
	"testing"
	"time"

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
