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
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern)
		cmd.Env = append(os.Environ(), "SHOW_BUG=1")
		out, err := cmd.CombinedOutput()
		match := failure.FindStringSubmatch(string(out))
		if err == nil || match == nil {
			t.Fatalf("the bug was not found:\n%s", out)
		}
		return match[1], match[2]
	}
	finding, replay := explore("^TestForgottenVote$")
	again, _ := explore(replay)
	testutil.Equal(t, again, finding)
}
