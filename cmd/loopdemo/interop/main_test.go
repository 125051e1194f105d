package interop

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// program is loopdemo, built from this tree.
var program = testutil.Must(filepath.Abs("../../../.tools/loopdemo"))

func TestMain(m *testing.M) {
	if out, err := exec.Command("go", "build", "-C", "..", "-o", program, ".").CombinedOutput(); err != nil {
		log.Fatalf("building loopdemo: %v\n%s", err, out)
	}
	testutil.Main(m)
}

// serve starts a server with an empty store, and returns its address.
func serve(t *testing.T) (addr string) {
	t.Helper()
	cmd := exec.Command(program, "serve", "-addr", "127.0.0.1:0")
	cmd.Stderr = os.Stderr
	stdout := testutil.Must(cmd.StdoutPipe())
	testutil.Check(t, cmd.Start())
	t.Cleanup(func() {
		testutil.Check(t, cmd.Process.Signal(os.Interrupt))
		testutil.Check(t, cmd.Wait())
	})
	testutil.Must(fmt.Fscanf(stdout, "listening on %s\n", &addr))
	return addr
}
