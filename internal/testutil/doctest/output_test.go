//go:build !race

// The tests of the pages' output run the go command. The race detector would not reach
// what that builds, so they are left out under it.

package doctest

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	_ "github.com/tickloop/tickloop/loopfs" // so that a change to the library discards cached results
	_ "github.com/tickloop/tickloop/loopsim"
	_ "github.com/tickloop/tickloop/loopstd"
	_ "github.com/tickloop/tickloop/looptest"
)

const modulePath = "github.com/tickloop/tickloop"

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// realWorld matches what differs from run to run: times of day, ports, and how long a test took.
	realWorld = regexp.MustCompile(`\d+/\d+/\d+ [\d:]+|127\.0\.0\.1:\d+|\(\d+\.\d+s\)`)
	// numbers is for reports. Which run a seed gives may change with any change to the simulator.
	numbers = regexp.MustCompile(`crc \w+|\d[\d.,]*(ms|µs|s)?`)
)

func read(name string) string { return string(testutil.Must(fs.ReadFile(root, name))) }

// A command is a line that begins with "$ " in a console block, and the output shown after it.
type command struct{ line, shown string }

func commands(markdown string) (found []command) {
	for _, block := range consoleBlock.FindAllStringSubmatch(markdown, -1) {
		for _, text := range strings.Split("\n"+block[1], "\n$ ")[1:] {
			line, shown, _ := strings.Cut(text, "\n")
			found = append(found, command{line, shown})
		}
	}
	return found
}

// missingLine returns the first line of shown that output lacks, or "" if it has them all,
// in order. Spacing, lines of "..." and whatever ignore matches do not count.
func missingLine(shown, output string, ignore *regexp.Regexp) string {
	normal := func(line string) string {
		return strings.Join(strings.Fields(ignore.ReplaceAllString(line, "#")), " ")
	}
	rest := strings.Split(output, "\n")
	for line := range strings.Lines(shown) {
		if want := normal(line); want != "" && want != "..." {
			i := slices.IndexFunc(rest, func(got string) bool { return normal(got) == want })
			if i < 0 {
				return line
			}
			rest = rest[i+1:]
		}
	}
	return ""
}

func (c command) check(t *testing.T, output string, ignore *regexp.Regexp) {
	t.Helper()
	if line := missingLine(c.shown, output, ignore); line != "" {
		t.Errorf("the page shows %q after %q, but the output is:\n%s", line, c.line, output)
	}
}

// A module is the directory of a user's module, outside the checkout.
type module string

func newModule(t *testing.T, name string) module {
	m := module(t.TempDir())
	m.write(t, "go.sum", read("go.sum"))
	m.mustGo(t, "mod", "init", name)
	m.mustGo(t, "mod", "edit", "-replace", modulePath+"="+testutil.Must(filepath.Abs(rootDir)))
	return m
}

func (m module) write(t *testing.T, name, text string) {
	testutil.Check(t, os.WriteFile(filepath.Join(string(m), name), []byte(text), 0o600))
}

// goCommand runs the go command in m. With -mod=mod it does the work of go mod tidy, offline.
func (m module) goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = string(m)
	cmd.Env = append(cmd.Environ(), "GOFLAGS=-mod=mod -buildvcs=false -ldflags=-w", "GOPROXY=off", "GOWORK=off", "TICKLOOP_SEEDS=")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (m module) mustGo(t *testing.T, args ...string) string {
	t.Helper()
	output, err := m.goCommand(args...)
	if err != nil {
		t.Fatalf("go %q: %v\n%s", args, err, output)
	}
	return output
}

// checkGoTest runs c, a go test command, which must pass or fail as the page shows.
func (m module) checkGoTest(t *testing.T, c command) {
	t.Helper()
	output, err := m.goCommand(strings.Fields(c.line)[1:]...)
	shownToFail := strings.Contains(c.shown, "--- FAIL")
	switch {
	case shownToFail != (err != nil):
		t.Errorf("%s: got error %v, unlike the page:\n%s", c.line, err, output)
	case shownToFail:
		c.check(t, output, numbers)
	default:
		c.check(t, output, realWorld)
	}
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it builds programs with the go command")
	}
}

func TestTheReportInTheReadme(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	daemon := strings.Replace(read("examples/counter/main.go"), "loopfs.ReplaceFile", "loopfs.WriteFile", 1)
	m := newModule(t, "counter")
	m.write(t, "main.go", daemon)
	m.write(t, "storm_test.go", read("examples/counter/storm_test.go"))
	m.checkGoTest(t, commands(read("README.md"))[0])
}
