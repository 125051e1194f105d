package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) {
	workIfChild()
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // or each child lingers for a second
	testutil.Main(m, goleak.IgnoreCurrent())     // importing gnet starts a pool of goroutines
}

func TestEveryBenchmarkRuns(t *testing.T) {
	for _, b := range benchmarks() {
		t.Run(b.name, func(t *testing.T) {
			var out strings.Builder
			testutil.Check(t, run(&out, "^"+b.name+"$", settings{rounds: 1, quick: true}))
			if _, why, found := strings.Cut(out.String(), "skipped: "); found {
				t.Skip(why)
			}
			testutil.Equal(t, strings.Count(out.String(), "\n| "+b.name+" | "), len(b.rows))
		})
	}
}

func TestOnlyOurSideIsProfiled(t *testing.T) {
	dir := t.TempDir()
	testutil.Check(t, run(io.Discard, "task-start", settings{rounds: 1, quick: true, profiles: dir}))
	testutil.Equal(t, strings.Join(testutil.Must(filepath.Glob(dir+"/*")), " "), dir+"/task-start.tickloop.1.prof")
}

func TestBadSettingsAreRefused(t *testing.T) {
	testutil.Contains(t, run(io.Discard, "(", settings{rounds: 1}), "-run", "missing closing )")
	testutil.Contains(t, run(io.Discard, "nothing", settings{rounds: 1}), `"nothing"`, "timer-cancel")
	testutil.Contains(t, run(io.Discard, "", settings{}), "-rounds")
}

func TestSidesTakeTurnsToGoFirst(t *testing.T) {
	var events testutil.Events
	record := func(j job) (sample, error) {
		events.Add("%s", j.Side)
		return sample{}, nil
	}
	b := benchmark{sides: []side{{name: "a", drive: record}, {name: "b", drive: record}}}
	testutil.Must(b.measure(settings{rounds: 3}))
	events.Want(t, "a", "b", "b", "a", "a", "b")
}

func TestVerdictUsesTheMedianOfRatios(t *testing.T) {
	r := results{
		ourSide: {{cost: 100}, {cost: 200}, {cost: 1000}},
		"peer":  {{cost: 400}, {cost: 2000}, {cost: 3000}},
	}
	c := comparison{
		work: "work", peer: "peer", unit: nanoseconds, speedup: true,
		target: []goal{ratioAtLeast(4)}, aim: []goal{ratioAtLeast(5), atMost(300, nanoseconds)},
	}
	testutil.Equal(t, strings.Join(c.cells(r), " | "),
		"work | 200 ns | peer: 2 µs | 4x as fast (3–10) | ≥ 4x | yes | ≥ 5x, ≤ 300 ns | **no**")
}
