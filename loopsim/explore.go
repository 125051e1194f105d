package loopsim

import (
	"flag"
	"fmt"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/sim/trace"
)

// Explore checks the replay of the seeds below firstReplayed, and of every replayEvery-th.
const (
	firstReplayed = 4
	replayEvery   = 16
)

var seedInPattern = regexp.MustCompile(`/\^?seed=(\d+)`)

// Explore calls test with a new world for each seed from 0 to seeds-1, in
// subtests named seed=N, and stops at the first that fails. It then prints the
// seed, the last events, and the go test command that replays them. A seed that
// the -run flag names is run even if it is beyond that range.
//
// Seeds 0 to 3, and every sixteenth, are run twice in their subtest, which fails
// with the first event that differs unless the runs are the same. So test must
// make all its state afresh, and must not call t.Parallel.
func Explore(t *testing.T, seeds int, test func(*testing.T, *World)) {
	t.Helper()
	mustHaveFunc("Explore", test != nil)
	if seeds <= 0 {
		misuse("Explore", "the number of seeds must be positive, not %d", seeds)
	}
	// After an earlier Explore in t, package testing numbers the names that repeat, and may do so differently in a replay.
	parent, numbered := t.Name(), false
	try := func(seed uint64) bool {
		name := fmt.Sprintf("seed=%d", seed)
		return t.Run(name, func(t *testing.T) {
			numbered = numbered || !strings.HasSuffix(t.Name(), name)
			exploreSeed(t, seed, test, func() string { return replayCommand(parent+"/"+name, numbered) })
		})
	}
	for seed := range uint64(seeds) {
		if !try(seed) {
			return
		}
	}
	if seed, ok := requestedSeed(); ok && seed >= uint64(seeds) {
		try(seed)
	}
}

func requestedSeed() (seed uint64, ok bool) {
	match := seedInPattern.FindStringSubmatch(flag.Lookup("test.run").Value.String())
	if match == nil {
		return 0, false
	}
	seed, err := strconv.ParseUint(match[1], 10, 64)
	return seed, err == nil
}

func exploreSeed(t *testing.T, seed uint64, test func(*testing.T, *World), command func() string) {
	var runs []*World
	returned := false
	t.Cleanup(func() { // so that it also follows t.Fatal and a panic
		if len(runs) == 2 && !t.Skipped() {
			reportDifference(t, seed, runs[0], runs[1])
		}
		if t.Failed() || !returned && !t.Skipped() {
			fmt.Fprintf(t.Output(), "loopsim: seed %d failed. The last events:\n%sTo replay it:\n\t%s\n",
				seed, runs[len(runs)-1].log.Recent(), command())
		}
	})
	twice := seed < firstReplayed || seed%replayEvery == 0
	for len(runs) == 0 || len(runs) == 1 && twice && !t.Failed() {
		w := New(seed)
		if twice {
			w.log.History = new(trace.History)
		}
		runs = append(runs, w)
		test(t, w)
	}
	returned = true
}

func reportDifference(t *testing.T, seed uint64, first, second *World) {
	if difference := trace.Difference(&first.log, &second.log); difference != "" {
		t.Fail()
		fmt.Fprintf(t.Output(), "loopsim: seed %d does not replay: %s\n"+
			"Look for goroutines, map order, time.Now, unseeded random numbers, and state left by the first run.\n", seed, difference)
	}
}

// replayCommand returns the shell command that runs the named subtest alone,
// or with its numbered namesakes.
func replayCommand(name string, numbered bool) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level)
	}
	end := "$"
	if numbered {
		end = "($|#)"
	}
	command := "go test -run " + shellQuote(strings.Join(levels, "$/")+end)
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "-tags" {
				command += " -tags " + shellQuote(setting.Value)
			}
		}
		command += " " + strings.TrimSuffix(build.Path, ".test") // an import path needs no quotes
	}
	return command
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
