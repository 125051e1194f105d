package main

import (
	"os"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// asCommand, in the environment, makes the test binary act as loopdemo.
const asCommand = "LOOPDEMO_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	testutil.Main(m)
}

// output runs a command line that must succeed.
func output(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if status := run(args, &stdout, &stderr); status != 0 || stderr.Len() > 0 {
		t.Fatalf("%q: exit status %d:\n%s%s", args, status, &stdout, &stderr)
	}
	return stdout.String()
}

func TestHelp(t *testing.T) {
	for _, args := range [][]string{{"help"}, {"-h"}, {"--help"}, {"serve", "-h"}} {
		testutil.Equal(t, output(t, args...), usage)
	}
}

func TestBadCommandLines(t *testing.T) {
	for _, c := range []struct {
		line   string
		status int
		reason string
	}{
		{"dance", 2, `unknown command "dance"`},
		{"serve now", 2, `unexpected argument "now"`},
		{"serve -seed 1", 2, "not defined: -seed"},
		{"sim -seed -1", 2, `invalid value "-1"`},
		{"serve -addr", 2, "needs an argument"},
		{"serve -addr 127.0.0.1", 2, "missing port"},
		{"serve -addr=", 2, "missing port"},
		{"serve -addr 127.0.0.1:65536", 1, "invalid port"},
	} {
		var stdout, stderr strings.Builder
		testutil.Equal(t, run(strings.Fields(c.line), &stdout, &stderr), c.status)
		testutil.Contains(t, &stderr, c.reason)
		testutil.Equal(t, stdout.String(), "")
	}
}

func TestDemoTimeline(t *testing.T) {
	testutil.Contains(t, output(t),
		"00:00:00.000  active  takes the lease",
		"00:02:00.000  active  goes silent after 12 heartbeats",
		"00:02:03.000  standby finds the lease taken; retries in 1m0s",
		"00:02:15.000  monitor sees 15000 ms left",
		"00:02:30.000  monitor sees that the lease has expired",
		"00:03:03.000  standby takes the lease",
		"1h3m3s of virtual time took")
}
