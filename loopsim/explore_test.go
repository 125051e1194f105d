package loopsim_test

import (
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestExploreRunsEachSeedAndSomeTwice(t *testing.T) {
	var got testutil.Events
	loopsim.Explore(t, 17, func(t *testing.T, w *loopsim.World) {
		seed := strings.TrimPrefix(path.Base(t.Name()), "seed=")
		if got.Add("%s", seed); seed == "5" {
			testutil.Equal(t, w.Rand().Uint64(), loopsim.New(5).Rand().Uint64())
		}
	})
	got.Want(t, strings.Fields("0 0 1 1 2 2 3 3 4 5 6 7 8 9 10 11 12 13 14 15 16 16")...)
}

// TestChildExplores fails from seed 5 on, in the way that its role says.
func TestChildExplores(t *testing.T) {
	role, runs := childRole(t), 0
	t.Run(`it's (a|b) [odd]/$name`, func(t *testing.T) {
		loopsim.Explore(t, 100, func(t *testing.T, w *loopsim.World) {
			runs++
			failing := !regexp.MustCompile(`seed=[0-4]$`).MatchString(t.Name())
			w.Host("server", echoServer)
			run(t, w, func(task *loop.Task, n *loopnet.Network) error {
				testutil.Check(t, echo(dial(task, n), "hello"))
				switch {
				case role == "unsteady":
					return task.Sleep(time.Duration(runs) * time.Second)
				case role == "fatal" && failing:
					t.Fatal("broken")
				case role == "error" && failing:
					return errBroken
				}
				return nil
			})
			if role == "panic" && failing {
				panic("broken")
			}
		})
	})
}

func TestExploreReportsAFailure(t *testing.T) {
	for _, role := range []string{"error", "fatal", "panic"} {
		out, passed := child(t, role, "^TestChildExplores$")
		testutil.Equal(t, passed, false)
		testutil.Contains(t, out, "broken", "seed 5 failed", "receive #1 SYN client:32768 -> server:7", "go test -run ")
		testutil.Equal(t, strings.Contains(out, "seed=6"), false)
	}
}

func TestTheReplayCommandRunsThatSeedAlone(t *testing.T) {
	out, _ := child(t, "error", "^TestChildExplores$")
	_, command, _ := strings.Cut(out, "\tgo test ")
	command, _, _ = strings.Cut(command, "\n")
	words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+command).Output()
	testutil.Check(t, err)
	args := strings.Fields(string(words))
	testutil.Equal(t, args[0], "-run")
	testutil.Equal(t, args[len(args)-1], "github.com/tickloop/tickloop/loopsim")

	for _, seed := range []string{"5", "18446744073709551615"} {
		again, passed := child(t, "error", strings.Replace(args[1], "seed=5", "seed="+seed, 1), "-test.v")
		testutil.Equal(t, passed, false)
		testutil.Contains(t, again, "seed "+seed+" failed")
		testutil.Equal(t, len(regexp.MustCompile(`=== RUN .*seed=`).FindAllString(again, -1)), 1)
	}
}

func TestChildExploresTwice(t *testing.T) {
	childRole(t)
	loopsim.Explore(t, 3, func(*testing.T, *loopsim.World) {})
	loopsim.Explore(t, 10, func(t *testing.T, w *loopsim.World) {
		if w.Rand().Uint64() == loopsim.New(7).Rand().Uint64() {
			t.Error("broken")
		}
	})
}

func TestTheReplayCommandFindsTheSecondExploreOfATest(t *testing.T) {
	out, _ := child(t, "twice", "^TestChildExploresTwice$")
	_, pattern, _ := strings.Cut(out, "go test -run '")
	pattern, _, _ = strings.Cut(pattern, "'")
	testutil.Contains(t, pattern, "seed=7")
	again, passed := child(t, "twice", pattern)
	testutil.Equal(t, passed, false)
	testutil.Contains(t, again, "seed 7 failed")
}

func TestExploreReportsTheFirstEventThatDiffers(t *testing.T) {
	out, passed := child(t, "unsteady", "^TestChildExplores$")
	testutil.Equal(t, passed, false)
	testutil.Contains(t, out, "seed 0 does not replay", "go test -run ")
	if !regexp.MustCompile(`first run: 1\.\d+s +client +timer\s+second run: 2\.\d+s +client +timer`).MatchString(out) {
		t.Errorf("the two events are missing from:\n%s", out)
	}
}
