//go:build interop

package main

import (
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// redisTool runs one of Redis's own clients against addr, and returns what it prints.
func redisTool(t *testing.T, addr, commandLine, stdin string) string {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	testutil.Check(t, err)
	args := strings.Fields(commandLine)
	cmd := exec.CommandContext(t.Context(), args[0], append([]string{"-h", host, "-p", port}, args[1:]...)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", commandLine, err, out)
	}
	return string(out)
}

func TestInteropRedisCLI(t *testing.T) {
	addr, stop := startServe(t)
	defer stop(syscall.SIGTERM)
	for _, c := range []struct{ command, want string }{
		{"PING", "PONG"},
		{`SET lease "a b" NX EX 600`, "OK"},
		{"SET lease other NX", "(nil)"},
		{"GET lease", `"a b"`},
		{"RPUSH jobs x y", "(integer) 2"},
		{"BLPOP jobs 0", "1) \"jobs\"\n2) \"x\""},
		{"BLPOP none 0.01", "(nil)"},
		{"GET jobs", "(error) " + string(errWrongType)},
		{"DEL lease jobs none", "(integer) 2"},
	} {
		testutil.Contains(t, redisTool(t, addr, "redis-cli --no-raw", c.command+"\n"), c.want+"\n")
	}
	testutil.Contains(t, redisTool(t, addr, "redis-cli --pipe", strings.Repeat("RPUSH l x\r\n", 1000)), "errors: 0, replies: 1000")
}

func TestInteropRedisBenchmark(t *testing.T) {
	addr, stop := startServe(t)
	defer stop(syscall.SIGTERM)
	report := redisTool(t, addr, "redis-benchmark -t ping,set,get -P 16 -c 500 -n 32000 --csv", "")
	testutil.Contains(t, report, `"PING_INLINE",`, `"PING_MBULK",`, `"SET",`, `"GET",`)
	testutil.Equal(t, redisTool(t, addr, "redis-cli DBSIZE", ""), "1\n")
}
