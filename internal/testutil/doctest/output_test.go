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
	_ "github.com/tickloop/tickloop/loophttp" // so that a change to the library discards cached results
	_ "github.com/tickloop/tickloop/loopsim"
	_ "github.com/tickloop/tickloop/loopstd"
	_ "github.com/tickloop/tickloop/looptest"
	_ "github.com/tickloop/tickloop/loopwal"
)

const modulePath = "github.com/tickloop/tickloop"

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	setUpBlock   = regexp.MustCompile("(?s)```sh\n(tickloop=.*?)```")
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

// newModule types the page's commands that make a module, in an empty directory.
func newModule(t *testing.T, page, name string) module {
	dir := t.TempDir()
	script := strings.Replace(setUpBlock.FindStringSubmatch(read(page))[1], "/path/to/tickloop", `"$1"`, 1)
	cmd := offline(dir, "sh", "-ec", script, "sh", testutil.Must(filepath.Abs(rootDir)))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("the commands in %s: %v\n%s", page, err, output)
	}
	return module(filepath.Join(dir, name))
}

// offline returns a command in which go takes modules only from its cache.
func offline(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOFLAGS=-buildvcs=false -ldflags=-w", "GOPROXY=off", "GOSUMDB=off", "GOWORK=off", "TICKLOOP_SEEDS=")
	return cmd
}

func (m module) write(t *testing.T, name, text string) {
	testutil.Check(t, os.WriteFile(filepath.Join(string(m), name), []byte(text), 0o600))
}

func (m module) goCommand(args ...string) (string, error) {
	output, err := offline(string(m), "go", args...).CombinedOutput()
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

// TestReadme makes the README's module, whose tests pass, and then the mistake whose report it shows.
func TestReadme(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	m := newModule(t, "README.md", "counter")
	const send = "_ = c.Send(number)"
	daemon := replaceOnce(t, read("examples/counter/main.go"), send, "")
	m.write(t, "main.go", replaceOnce(t, daemon, "wal.Append(", send+"\nwal.Append("))
	m.checkGoTest(t, commands(read("README.md"))[0])
}

func replaceOnce(t *testing.T, text, before, after string) string {
	t.Helper()
	if n := strings.Count(text, before); n != 1 {
		t.Fatalf("want this once in the file, but it is there %d times:\n%s", n, before)
	}
	return strings.Replace(text, before, after, 1)
}
