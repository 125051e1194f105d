package testutil

import (
	"os"
	"os/exec"
	"slices"
	"testing"
)

// Child returns a command that runs the tests that match pattern in a process of their
// own, with env added to its environment. The process is killed when the test ends.
func Child(tb testing.TB, pattern string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(tb.Context(), Must(os.Executable()), "-test.run="+pattern)
	// By default the race detector sleeps for a second before the process exits.
	cmd.Env = slices.Concat(os.Environ(), []string{"GORACE=atexit_sleep_ms=0"}, env)
	return cmd
}
