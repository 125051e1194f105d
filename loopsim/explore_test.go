package loopsim_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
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
		got.Add("%s", seed)
		if seed == "5" {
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

func TestTheEnvironmentReplacesTheRangeOfSeeds(t *testing.T) {
	for value, want := range map[string]string{
		"5-7": "5 6 7",
		"9-9": "9",
		"18446744073709551614-18446744073709551615": "18446744073709551614 18446744073709551615",
	} {
		t.Setenv("TICKLOOP_SEEDS", value)
		var got testutil.Events
		loopsim.Explore(t, 3, func(t *testing.T, w *loopsim.World) {
			got.Add("%s", strings.TrimPrefix(path.Base(t.Name()), "seed="))
			w.Sometimes("not judged", false)
		})
		got.Want(t, strings.Fields(want)...)
	}
}

func TestChildSometimes(t *testing.T) {
	childRole(t)
	loopsim.Explore(t, 10, func(t *testing.T, w *loopsim.World) {
		w.Sometimes("once", strings.HasSuffix(t.Name(), "=7"))
		w.Sometimes("once", false)
		w.Sometimes("never", false)
	})
}

func TestSometimesIsJudgedOverTheWholeRange(t *testing.T) {
	out, passed := child(t, "any", "^TestChildSometimes$")
	testutil.Equal(t, passed, false)
	testutil.Contains(t, out, `Sometimes("never") was false at every call in all 10 seeds`)
	testutil.Equal(t, strings.Contains(out, "once"), false)

	for _, pick := range []string{"/seed=3", "/=[12]"} {
		_, passed = child(t, "any", "^TestChildSometimes$"+pick)
		testutil.Equal(t, passed, true)
	}
}

func TestAMalformedVariableFailsTheTest(t *testing.T) {
	for variable, values := range map[string][]string{"TICKLOOP_SEEDS": {"7", "3-2", "-1-2", "1-x"}, "TICKLOOP_REPLAY": {"x", "1:2,y"}} {
		for _, value := range values {
			t.Run(variable+"="+value, func(t *testing.T) {
				t.Setenv(variable, value)
				out, passed := child(t, "any", "^TestChildSometimes$")
				testutil.Equal(t, passed, false)
				testutil.Contains(t, out, variable+` is "`+value+`"`)
			})
		}
	}
}

// FuzzChild fails for every seed but 0 to 3.
func FuzzChild(f *testing.F) {
	if os.Getenv(childVariable) == "" {
		f.Skip("another test runs this one")
	}
	passing := map[uint64]bool{}
	for seed := range uint64(4) {
		passing[loopsim.New(seed).Rand().Uint64()] = true
	}
	loopsim.Fuzz(f, func(t *testing.T, w *loopsim.World) {
		w.Sometimes("not judged", false)
		if !passing[w.Rand().Uint64()] {
			fragileWorld(t, w, "error")
		}
	})
}

func TestFuzzFindsShrinksAndKeepsASeed(t *testing.T) {
	t.Chdir(t.TempDir())
	out, passed := child(t, "fuzz", "^FuzzChild$", "-fragile=a", "-test.v")
	testutil.Equal(t, passed, true)
	testutil.Contains(t, out, "PASS: FuzzChild/seed#0", "PASS: FuzzChild/seed#3")

	out, passed = child(t, "fuzz", "^$", "-fragile=a", "-test.fuzz=^FuzzChild$", "-test.fuzztime=1m", "-test.parallel=1", "-test.fuzzcachedir=cache")
	testutil.Equal(t, passed, false)
	found := wantMatch(t, out, `(seed \d+ failed).\s+shrunk from \d+ faults to 1\n`)[1]
	testutil.Equal(t, len(testutil.Must(filepath.Glob("testdata/fuzz/FuzzChild/*"))), 1)
	testutil.Contains(t, replay(t, "fuzz", out), found)

	out, passed = child(t, "fuzz", "^FuzzChild$", "-fragile=a")
	testutil.Equal(t, passed, false)
	testutil.Contains(t, out, found)
}
