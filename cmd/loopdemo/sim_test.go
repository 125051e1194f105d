package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopsim"
)

func TestLeaseNeverHasTwoHolders(t *testing.T) {
	seeds := 200
	if testing.Short() {
		seeds = 10
	}
	loopsim.Explore(t, seeds, func(t *testing.T, w *loopsim.World) {
		testutil.Check(t, w.Run(newSimulation(w, timeline{io.Discard}, leaseTime).script))
	})
}

func TestServerThatListensRightAfterARestartIsCaught(t *testing.T) {
	for seed := range uint64(1000) {
		w := loopsim.New(seed)
		if err := w.Run(newSimulation(w, timeline{io.Discard}, 0).script); err != nil {
			testutil.Contains(t, err, "all hold the lease")
			return
		}
	}
	t.Error("no seed gave the lease two holders")
}

func TestSimReplaysFromItsSeed(t *testing.T) {
	story := output(t, "sim", "-seed", "7")
	testutil.Contains(t, story, "PARTITION", "HEAL", "CRASH", "RESTART", "takes the lease", "never had two holders")
	testutil.Equal(t, output(t, "sim", "-seed", "7"), story)
	_, digest, _ := strings.Cut(story, "Digest")
	testutil.Equal(t, strings.HasSuffix(output(t, "sim", "-seed", "8"), digest), false)
}

func TestSimWritesATraceOfTheSameRun(t *testing.T) {
	file := filepath.Join(t.TempDir(), "trace.json")
	testutil.Equal(t, output(t, "sim", "-trace", file), output(t, "sim"))
	var trace struct{ TraceEvents []json.RawMessage }
	testutil.Check(t, json.Unmarshal(testutil.Must(os.ReadFile(file)), &trace))
	testutil.Contains(t, string(testutil.Must(json.Marshal(trace))), "east", "west", "server", "crash")

	var stderr strings.Builder
	testutil.Equal(t, run([]string{"sim", "-trace", filepath.Join(file, "below")}, io.Discard, &stderr), 1)
	testutil.Contains(t, &stderr, "not a directory")
}
