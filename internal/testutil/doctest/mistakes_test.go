//go:build !race

package doctest

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// stackDetails matches what varies in a dump: the arguments of calls, and numbers.
var stackDetails = regexp.MustCompile(`\(\{?0x.*|` + numbers.String())

// logPosition matches what package testing puts before a message. The page leaves it out.
var logPosition = regexp.MustCompile(`^ +\w+\.go:\d+: `)

// TestMistakes makes each mistake whose output the page shows. Some hang, so each is killed once it has printed that.
func TestMistakes(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "mistakes.test")
	module(".").mustGo(t, "test", "-c", "-mod=readonly", "-o", binary, "./testdata/mistakes")

	var running sync.WaitGroup
	defer running.Wait()
	for _, c := range commands(read("docs/mistakes.md")) {
		cmd := exec.Command(binary, "-test.timeout=1m", "-test.run="+strings.TrimPrefix(c.line, "go test -run "))
		cmd.Env = append(cmd.Environ(), "TICKLOOP_STALL=1s", "TICKLOOP_SEEDS=")
		lines := bufio.NewScanner(testutil.Must(cmd.StdoutPipe()))
		cmd.Stderr = cmd.Stdout
		testutil.Check(t, cmd.Start())
		running.Go(func() {
			output := ""
			for missingLine(c.shown, output, stackDetails) != "" && lines.Scan() {
				output += logPosition.ReplaceAllString(lines.Text(), "") + "\n"
			}
			c.check(t, output, stackDetails)
			_, _ = cmd.Process.Kill(), cmd.Wait() // only its output counts
		})
	}
}
