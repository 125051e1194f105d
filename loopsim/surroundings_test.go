package loopsim_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// TestChildFailsLongAfterAFault has a server that loses its count in a restart, which shows minutes later.
func TestChildFailsLongAfterAFault(t *testing.T) {
	role := childRole(t)
	loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
		boots := 0
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			boots++
			log := w.Logger("server")
			log.Info("recovered", "boot", boots)
			defer log.Info("closed in good order")
			for task.Sleep(100*ms) == nil {
				log.Info("tick", "boot", boots)
			}
			return nil
		})
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			sleep(task, 29*time.Second)
			if role == "storm" {
				testutil.Check(t, w.Storm(task, 17*time.Second, loopsim.Kills))
			} else {
				w.Kill("server")
				sleep(task, time.Second)
				w.Restart("server")
			}
			sleep(task, 256*time.Second)
			testutil.Equal(t, boots, 1)
			return nil
		})
	})
}

func TestTheReportShowsTheTimeAroundEachFault(t *testing.T) {
	for _, role := range []string{"storm", "script"} {
		out, _ := child(t, role, "^TestChildFailsLongAfterAFault$")
		wantMatch(t, out, `(?s)log lines around the faults:.*msg=tick boot=1\n[^\n]*msg=recovered boot=2\n[^\n]*msg=tick boot=2\n.*`+
			`events around the faults:.*timer\n([^\n]*server +signal SIGTERM\n)?[^\n]*server +kill\n.*server +boot\n[^\n]*timer\n.*last log lines:.*The last events:`)
		testutil.Equal(t, strings.Contains(out, "good order"), false)
		testutil.Equal(t, strings.Count(out, "\n") < 150, true)
	}
}

func TestAHostThatIsDownLogsNothing(t *testing.T) {
	var text strings.Builder
	w := loopsim.New(1)
	w.SetTrace(&text)
	w.Bubble(t, func(t *testing.T) {
		log := w.Logger("server")
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			log.Info("up")
			gone := make(chan struct{})
			defer close(gone)
			defer log.Info("late task")
			go func() {
				<-gone
				log.Info("late goroutine")
			}()
			return task.Park()
		})
		log.Info("set up")
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
			for _, fault := range []func(string){w.Crash, w.Kill, w.Restart} {
				fault("server")
				w.Restart("server")
				sleep(task, time.Second)
			}
			return nil
		})
	})
	testutil.Equal(t, strings.Count(text.String(), "msg=up"), 4)
	testutil.Contains(t, &text, "set up")
	testutil.Equal(t, strings.Contains(text.String(), "late"), false)
}

// TestChildDiesInABubble ends in seed 5, in the way that its role says.
func TestChildDiesInABubble(t *testing.T) {
	role := childRole(t)
	die := func(*testing.T) {
		switch role {
		case "goroutine", "no Explore":
			go panic(errBroken)
		case "timer":
			time.AfterFunc(ms, func() { panic(errBroken) })
		case "fatal error":
			new(sync.Mutex).Unlock()
		}
		time.Sleep(time.Second)
	}
	if role == "no Explore" {
		loopsim.New(5).Bubble(t, die)
	}
	loopsim.Explore(t, 6, func(t *testing.T, w *loopsim.World) {
		if strings.HasSuffix(t.Name(), "=5") {
			w.Bubble(t, die)
		}
	})
}

func TestTheOutputNamesTheSeedWhenTheBinaryDies(t *testing.T) {
	for _, role := range []string{"goroutine", "timer", "fatal error", "no Explore"} {
		out, passed := child(t, role, "^TestChildDiesInABubble$")
		testutil.Equal(t, passed, false)
		testutil.Contains(t, out, "seed 5 of TestChildDiesInABubble")
	}
}

func TestChildPanicsAfterAStorm(t *testing.T) {
	childRole(t)
	loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
		w.Bubble(t, func(t *testing.T) {
			boots := 0
			w.Host("server", func(*loop.Task, *loopnet.Network) error { boots++; return nil })
			run(t, w, func(task *loop.Task, _ *loopnet.Network) error { return w.Storm(task, time.Minute, loopsim.Kills) })
			if boots > 1 {
				panic(errBroken)
			}
		})
	})
}

func TestAPanicOfABubblesTestGetsAShrunkReport(t *testing.T) {
	out, passed := child(t, "any", "^TestChildPanicsAfterAStorm$")
	testutil.Equal(t, passed, false)
	testutil.Contains(t, out, "seed 0: panic: broken", "surroundings_test.go", "faults to 1\n", "To replay it")
}
