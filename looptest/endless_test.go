package looptest_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func waitBesideTicker(period time.Duration) func(*loop.Task) error {
	return func(task *loop.Task) error {
		task.Loop().CallEvery(period, loop.Burst, func() {})
		return waitForNobody(task)
	}
}

func TestChildWaitsBesideATicker(t *testing.T) {
	harness, period, ok := strings.Cut(os.Getenv("LOOPTEST_TICKER"), " ")
	if !ok {
		t.Skip("another test runs this one")
	}
	main := waitBesideTicker(testutil.Must(time.ParseDuration(period)))
	if harness == "Run" {
		looptest.Run(t, main)
	} else {
		looptest.Bubble(t, func(_ *testing.T, task *loop.Task) error { return main(task) })
	}
}

func TestAWaitBesideATickerFails(t *testing.T) {
	for _, harness := range []string{"Run", "Bubble"} {
		for _, c := range []struct{ period, stall, timeout, want string }{
			{"5m", "300ms", "1m", "no end in sight"},
			{"1ms", "1m", "2s", "shortly before go test's -timeout"},
		} {
			if testing.Short() && c.timeout == "2s" {
				continue
			}
			cmd := testutil.Child(t, "^TestChildWaitsBesideATicker$", "LOOPTEST_TICKER="+harness+" "+c.period, "TICKLOOP_STALL="+c.stall)
			cmd.Args = append(cmd.Args, "-test.timeout="+c.timeout)
			out, err := cmd.CombinedOutput()
			testutil.Contains(t, string(out), c.want, "waitForNobody", "Task.Timeout")
			testutil.Contains(t, err, "exit status 1")
		}
	}
}

func TestManyYearsAreFineIfTheyAreQuick(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		task.Loop().CallEvery(24*time.Hour, loop.Burst, func() {})
		return task.Sleep(100 * 365 * 24 * time.Hour)
	})
}
