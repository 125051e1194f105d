package interop

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

// runScript gives a script the port of a new server. It must print "ok" and nothing else.
func runScript(t *testing.T, interpreter, script string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	_, port, err := net.SplitHostPort(serve(t))
	testutil.Check(t, err)
	if out, err := exec.CommandContext(ctx, interpreter, script, port).CombinedOutput(); err != nil || string(out) != "ok\n" {
		t.Errorf("%s: %v\n%s", script, err, out)
	}
}

// Debian's python3-redis is installed for /usr/bin/python3, which need not be the first on PATH.
func TestRedisPy(t *testing.T) {
	runScript(t, cmp.Or(os.Getenv("PYTHON"), "/usr/bin/python3"), "testdata/redis_py.py")
}

func TestIORedis(t *testing.T) { runScript(t, "node", "testdata/ioredis.js") }
