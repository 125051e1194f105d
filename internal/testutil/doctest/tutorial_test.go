//go:build !race

package doctest

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

var (
	// wholeFile matches a paragraph that ends with a file's name, and the block that follows it.
	wholeFile = regexp.MustCompile("(?s)`(\\w+\\.go)`:\n\n```go\n(.*?)```")
	diffBlock = regexp.MustCompile("(?s)```diff(\n.*?)\n```")
	listening = regexp.MustCompile(`listening (\w+)=(\S+)`)
)

// onFakeTime runs the first step's program without its twelve seconds of real time.
const onFakeTime = `package main

import (
	"testing"

	"` + modulePath + `/looptest"
)

func TestFirstStep(t *testing.T) { looptest.Run(t, run) }
`

// tutorialSteps returns the sections of the page.
func tutorialSteps() []string { return strings.Split(read(tutorialPage), "\n## ")[1:] }

// edit changes the texts of a program's files as a step says: first its whole files, and then its diffs.
func edit(t *testing.T, program map[string]string, step string) {
	for _, file := range wholeFile.FindAllStringSubmatch(step, -1) {
		program[file[1]] = file[2]
	}
	for _, diff := range diffBlock.FindAllStringSubmatch(step, -1) {
		for _, file := range strings.Split(diff[1], "\n--- ")[1:] {
			name, hunks, _ := strings.Cut(file, "\n")
			for hunk := range strings.SplitSeq(hunks, "\n@@\n") {
				before, after := sides(hunk)
				program[name] = replaceOnce(t, program[name], before, after)
			}
		}
	}
}

// sides returns the text that a hunk of a diff replaces, and its replacement.
func sides(hunk string) (before, after string) {
	for line := range strings.Lines(hunk + "\n") {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	return before, after
}

func TestTutorialEndsWithItsExample(t *testing.T) {
	program := map[string]string{"main_test.go": read("examples/tutorial/main_test.go")} // the page leaves it out
	for _, step := range tutorialSteps() {
		edit(t, program, step)
	}
	testutil.Equal(t, len(program), len(testutil.Must(fs.Glob(root, "examples/tutorial/*.go"))))
	for name, text := range program {
		if text != read("examples/tutorial/"+name) {
			t.Errorf("the page's last %s is not the one in examples/tutorial", name)
		}
	}
}

// TestTutorial does as a reader does: in a new module it makes each edit of the page, and runs each command.
func TestTutorial(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := reader{t: t, module: newModule(t, tutorialPage, "tickets")}
	program := map[string]string{}
	for i, step := range tutorialSteps() {
		edit(t, program, step)
		for name, text := range program {
			r.write(t, name, text)
		}
		for _, c := range commands(step) {
			if i == 0 && c.line == "go run ." {
				r.runFirstStep(c)
			} else {
				r.run(c)
			}
		}
		r.stopDaemon()
	}
}

type reader struct {
	module
	t         *testing.T
	daemon    *exec.Cmd
	addresses map[string]string // of the daemon, by protocol
}

func (r *reader) runFirstStep(c command) {
	r.write(r.t, "first_test.go", onFakeTime)
	c.check(r.t, r.mustGo(r.t, "test"), realWorld)
	r.write(r.t, "first_test.go", "package main\n")
}

func (r *reader) run(c command) {
	const curl = "curl -X POST 127.0.0.1:8080"
	switch {
	case strings.HasPrefix(c.line, "go test"):
		r.checkGoTest(r.t, c)
	case c.line == "go mod tidy":
		r.mustGo(r.t, "mod", "tidy")
	case c.line == "go run .":
		r.stopDaemon()
		c.check(r.t, r.startDaemon(strings.Count(strings.TrimSpace(c.shown), "\n")+1), realWorld)
	case c.line == "nc 127.0.0.1 7070":
		r.converse(c.shown)
	case strings.HasPrefix(c.line, curl):
		response := testutil.Must(http.Post("http://"+r.addresses["http"]+strings.TrimPrefix(c.line, curl), "", nil))
		defer http.DefaultClient.CloseIdleConnections()
		defer response.Body.Close()
		c.check(r.t, string(testutil.Must(io.ReadAll(response.Body))), realWorld)
	default:
		r.t.Errorf("this test cannot run %q", c.line)
	}
}

// startDaemon starts the daemon on free ports, and returns the first lines of its log.
func (r *reader) startDaemon(lines int) (log string) {
	r.mustGo(r.t, "build")
	r.daemon = exec.CommandContext(r.t.Context(), "./tickets", "-tcp", "127.0.0.1:0", "-http", "127.0.0.1:0")
	r.daemon.Dir, r.addresses = string(r.module), map[string]string{}
	stderr := bufio.NewScanner(testutil.Must(r.daemon.StderrPipe()))
	testutil.Check(r.t, r.daemon.Start())
	for ; lines > 0 && stderr.Scan(); lines-- {
		log += stderr.Text() + "\n"
	}
	for _, match := range listening.FindAllStringSubmatch(log, -1) {
		r.addresses[match[1]] = match[2]
	}
	return log
}

// stopDaemon presses Ctrl-C, after which the daemon must exit with success.
func (r *reader) stopDaemon() {
	if r.daemon != nil {
		testutil.Check(r.t, r.daemon.Process.Signal(os.Interrupt))
		testutil.Check(r.t, r.daemon.Wait())
		r.daemon = nil
	}
}

// converse types every other line of screen to the daemon, which must answer with the line after it.
func (r *reader) converse(screen string) {
	conn := testutil.Must(net.Dial("tcp", r.addresses["tcp"]))
	defer conn.Close()
	replies := bufio.NewReader(conn)
	for pair := range slices.Chunk(strings.Split(strings.TrimSpace(screen), "\n"), 2) {
		fmt.Fprintln(conn, pair[0])
		testutil.Equal(r.t, testutil.Must(replies.ReadString('\n')), pair[1]+"\n")
	}
}
