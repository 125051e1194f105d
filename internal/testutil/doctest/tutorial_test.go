//go:build !race

package doctest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

var (
	// wholeFile matches a paragraph that ends with a file's name, and the block that follows it.
	wholeFile = regexp.MustCompile("(?s)`(\\w+\\.go)`:\n\n```go\n(.*?)```")
	listening = regexp.MustCompile(`listening (\w+)=(\S+)`)
)

// onFakeTime runs the first step's program without its four seconds of real time.
const onFakeTime = `package main

import (
	"testing"

	"` + modulePath + `/looptest"
)

func TestFirstStep(t *testing.T) { looptest.Run(t, run) }
`

// TestTutorial does as a reader does: in a new module it saves each file of the page, and runs each command.
func TestTutorial(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := reader{t: t, module: newModule(t, "tickets")}
	latest := map[string]string{}
	for i, section := range strings.Split(read("docs/getting-started.md"), "\n## ")[1:] {
		for _, file := range wholeFile.FindAllStringSubmatch(section, -1) {
			latest[file[1]] = file[2]
			r.write(t, file[1], file[2])
		}
		for _, c := range commands(section) {
			if i == 0 {
				r.runFirstStep(c)
			} else {
				r.run(c)
			}
		}
		r.stopDaemon()
	}
	testutil.Equal(t, len(latest), 9)
	for name, text := range latest {
		if text != read("examples/tutorial/"+name) {
			t.Errorf("the page's last %s is not the one in examples/tutorial", name)
		}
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
	switch {
	case strings.HasPrefix(c.line, "go test"):
		r.checkGoTest(r.t, c)
	case c.line == "go run .":
		r.stopDaemon()
		c.check(r.t, r.startDaemon(strings.Count(strings.TrimSpace(c.shown), "\n")+1), realWorld)
	case c.line == "nc 127.0.0.1 7070":
		c.check(r.t, r.typeLines(strings.Count(c.shown, "next")), realWorld)
	case c.line == "curl -X POST 127.0.0.1:8080/tickets":
		response := testutil.Must(http.Post("http://"+r.addresses["http"]+"/tickets", "", nil))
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

// typeLines asks for n tickets, and returns what a terminal would show.
func (r *reader) typeLines(n int) (screen string) {
	conn := testutil.Must(net.Dial("tcp", r.addresses["tcp"]))
	defer conn.Close()
	replies := bufio.NewReader(conn)
	for range n {
		fmt.Fprintln(conn, "next")
		screen += "next\n" + testutil.Must(replies.ReadString('\n'))
	}
	return screen
}
