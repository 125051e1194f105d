package loopsim_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

var fragileHost = flag.String("fragile", "", "the host that TestChildStorms cannot restart")

// fragileWorld fails, in the way that role says, when the host named by -fragile boots for the second time.
func fragileWorld(t *testing.T, w *loopsim.World, role string) {
	boots := 0
	for _, name := range []string{"a", "b"} {
		w.Host(name, func(task *loop.Task, n *loopnet.Network) error {
			task.SetName("starter")
			w.Logger(name).Debug("starting")
			sender(task, n, "client")("hello")
			if name == *fragileHost {
				boots++
			}
			if boots > 1 || role == "always" && worldTime(w) == 0 && task.Sleep(30*time.Second) == nil {
				return errBroken
			}
			return nil
		})
	}
	err := w.Run(stormFor(w, time.Minute, loopsim.Kills))
	switch {
	case err == nil:
	case role == "panic":
		panic(err)
	case role == "exit" && os.Getenv("TICKLOOP_REPLAY") != "":
		os.Exit(3)
	default:
		t.Fatalf("%v; digest %x", err, w.Digest())
	}
}

func TestChildStorms(t *testing.T) {
	role, runs := childRole(t), 0
	t.Chdir(t.TempDir())
	loopsim.Explore(t, 1, func(*testing.T, *loopsim.World) { runs++ })
	testutil.Equal(t, runs, 2) // this fails in every rerun, and is no failure of the seed
	loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
		if role == "bubble" {
			w.Bubble(t, func(t *testing.T) { fragileWorld(t, w, role) })
		} else {
			fragileWorld(t, w, role)
		}
	})
}

func wantMatch(t *testing.T, text, pattern string) []string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return match
}

// replay runs the command in a report through a shell, with this test binary in place of go test.
func replay(t *testing.T, role, report string) string {
	command := wantMatch(t, report, `To replay it:\n\s*(.*)\n`)[1]
	command = strings.Replace(command, "go test -run", `"$0" -test.run`, 1)
	command = regexp.MustCompile(` github\.com\S+( -args)?`).ReplaceAllString(command, "")
	cmd := exec.CommandContext(t.Context(), "sh", "-c", command, os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+role)
	out, err := cmd.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		t.Errorf("%s did not fail: %v\n%s", command, err, out)
	}
	return string(out)
}

func TestTheReportShowsAShrunkRunAndItsCommandReplaysThat(t *testing.T) {
	out, _ := child(t, "error", "^TestChildStorms$", "-fragile", "b")
	wantMatch(t, out, `(?m)^\s*shrunk from [1-8]\d faults to 1\n\s+\d+\.\d{9}s  kill (a, )?b for \S+.*\n\s+The shrunk run fails with:`)
	wantMatch(t, out, `(?s)last log lines:.* a +time=\S+ level=DEBUG msg=starting.* b +time=.*The last events:.*send #\d+ datagram[^\n]*\[task starter\]`)

	const shrunkRun = `(?s)(host "b" at \S+ broken; digest \w+).*(The last events:.*)`
	_, shrunk, _ := strings.Cut(out, "The shrunk run fails with:")
	want, got := wantMatch(t, shrunk, shrunkRun), wantMatch(t, replay(t, "error", out), shrunkRun)
	testutil.Equal(t, got[1], want[1])
	testutil.Equal(t, got[2], want[2])
}

func TestAnyFailureOfTheSeedCountsInShrinking(t *testing.T) {
	for role, want := range map[string]string{
		"panic":  `shrunk from \d+ faults to 1\n.*kill`,
		"exit":   `shrunk from \d+ faults to 1\n.*kill`,
		"bubble": `failed again in 5 of 5 reruns.\s+shrunk from \d+ faults to 1\n`,
	} {
		out, _ := child(t, role, "^TestChildStorms$", "-fragile=b")
		wantMatch(t, out, want)
	}
}

// TestChildExitsAfterASwap fails with faults 0 to 3. It exits with fault 3 and one later
// fault, which shrinking tries only after it has left all the later ones out.
func TestChildExitsAfterASwap(t *testing.T) {
	childRole(t)
	loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			w.Host("a", idle)
			return w.Storm(task, time.Minute, loopsim.Kills)
		})
		switch kept := os.Getenv("TICKLOOP_REPLAY"); {
		case regexp.MustCompile(`^0:3,\d+$`).MatchString(kept):
			os.Exit(3)
		case kept == "" || strings.HasPrefix(kept, "0:0,1,2,3"):
			t.Fatal(errBroken)
		}
	})
}

func TestTheReportKeepsASwappedInFaultWhenItsRunEndsTheProcess(t *testing.T) {
	out, _ := child(t, "exit", "^TestChildExitsAfterASwap$")
	wantMatch(t, out, `(?s)shrunk from \d+ faults to 2\n.*TICKLOOP_REPLAY=0:3,\d+ `)
	replay(t, "exit", out)
}

func TestAFailureThatNeedsNoFaultShrinksToNone(t *testing.T) {
	out, _ := child(t, "always", "^TestChildStorms$", "-fragile=a")
	wantMatch(t, out, `shrunk from \d+ faults to 0\n`)
	again := replay(t, "always", out)
	testutil.Contains(t, again, "at 30s: broken")
	testutil.Equal(t, strings.Contains(again, "kill"), false)
}

func TestChildHandlerPanics(t *testing.T) {
	role := childRole(t)
	loopsim.Explore(t, 1, func(_ *testing.T, w *loopsim.World) { _ = runPanickingServer(w, role) })
}

func runPanickingServer(w *loopsim.World, role string) error {
	w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
		switch role {
		case "callback":
			testutil.Must(n.Listen("tcp", ":7")).OnAccept(func(c *loopnet.Conn) { c.OnData(func([]byte) int { panic(errBroken) }) })
			return nil
		case "handled":
			return serve(func(*loop.Task, *loopnet.Conn) error { panic(errBroken) }, loopnet.WithErrorHandler(func(error) {}))(task, n)
		case "error":
			return serve(func(*loop.Task, *loopnet.Conn) error { return errBroken })(task, n)
		default:
			return serve(func(*loop.Task, *loopnet.Conn) error { panic(errBroken) })(task, n)
		}
	})
	return w.Run(func(task *loop.Task, n *loopnet.Network) error {
		fmt.Fprint(dial(task, n), "x")
		return task.Sleep(time.Second)
	})
}

func TestAPanicThatNoErrorHandlerTakesFailsABareRun(t *testing.T) {
	for _, role := range []string{"handler", "callback"} {
		testutil.Contains(t, runPanickingServer(loopsim.New(1), role), `host "server"`, "panic: broken", "loopnet.WithErrorHandler")
	}
	for _, role := range []string{"handled", "error"} {
		testutil.Check(t, runPanickingServer(loopsim.New(1), role))
	}
}

func TestAPanicThatNoErrorHandlerTakesFailsItsSeed(t *testing.T) {
	for role, wantPass := range map[string]bool{"handler": false, "callback": false, "handled": true, "error": true} {
		out, passed := child(t, role, "^TestChildHandlerPanics$")
		testutil.Equal(t, passed, wantPass)
		if !passed {
			testutil.Contains(t, out, "seed 0 failed", `host "server"`, "panic: broken")
		}
	}
}
