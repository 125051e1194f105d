package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopsim"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestOneLeaderPerTerm(t *testing.T) {
	seeds := 1000
	if testing.Short() {
		seeds = 20
	}
	loopsim.Explore(t, seeds, func(t *testing.T, w *loopsim.World) {
		c := newCluster(w, saveBallot)
		if err := w.Run(c.storm); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzOneLeaderPerTerm(f *testing.F) {
	loopsim.Fuzz(f, func(t *testing.T, w *loopsim.World) {
		testutil.Check(t, w.Run(newCluster(w, saveBallot).storm))
	})
}

// saveTermOnly keeps the term but not the vote, so a node that restarts can vote twice.
func saveTermOnly(t *loop.Task, b ballot) error { return saveBallot(t, ballot{term: b.term}) }

// saveWithoutSync leaves the ballot in the page cache, where a crash can lose or tear it.
func saveWithoutSync(t *loop.Task, b ballot) error {
	return loopfs.WriteFile(t, ballotFile, fmt.Appendf(nil, ballotFormat, b.term, b.votedFor), 0o600)
}

// These two tests fail. To see how:
//
//	SHOW_BUG=1 go test -run TestMissingSync ./examples/election
func TestForgottenVote(t *testing.T) { showBug(t, saveTermOnly) }
func TestMissingSync(t *testing.T)   { showBug(t, saveWithoutSync) }

func showBug(t *testing.T, save func(*loop.Task, ballot) error) {
	if os.Getenv("SHOW_BUG") == "" {
		t.Skip("it is meant to fail; SHOW_BUG=1 runs it")
	}
	loopsim.Explore(t, 1000, func(t *testing.T, w *loopsim.World) {
		testutil.Check(t, w.Run(newCluster(w, save).storm))
	})
}

func TestExploreFindsAndReplaysTheBug(t *testing.T) {
	failure := regexp.MustCompile(`(?s)(invariant broken at [^\n]* has two leaders[^\n]*).*go test -run '([^']*)'`)
	explore := func(pattern string) (finding, replay string) {
		out := runWithBug(t, pattern)
		match := failure.FindStringSubmatch(out)
		if match == nil {
			t.Fatalf("the bug was not found:\n%s", out)
		}
		return match[1], match[2]
	}
	finding, replay := explore("^TestForgottenVote$")
	again, _ := explore(replay)
	testutil.Equal(t, again, finding)
}

func TestTheShrunkRunReplays(t *testing.T) {
	shrunkRun := regexp.MustCompile(`(?s)The shrunk run fails with:.*?(invariant broken at [^\n]*).*(TICKLOOP_REPLAY=\S+) go test -run '([^']*)'`)
	out := runWithBug(t, "^TestForgottenVote$")
	match := shrunkRun.FindStringSubmatch(out)
	if match == nil {
		t.Fatalf("no run was shrunk:\n%s", out)
	}
	first := regexp.MustCompile(`invariant broken at .*`).FindString(runWithBug(t, match[3], match[2]))
	testutil.Equal(t, first, match[1])
}

// runWithBug runs tests that must fail in a child process, and returns its output.
func runWithBug(t *testing.T, pattern string, env ...string) string {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern)
	cmd.Env = append(append(os.Environ(), "SHOW_BUG=1"), env...)
	out, err := cmd.CombinedOutput()
	if err == nil {
		t.Fatalf("the bug was not found:\n%s", out)
	}
	return string(out)
}
