package loopos_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func shell(script string) *exec.Cmd { return exec.Command("sh", "-c", script) }

func sleeper() *exec.Cmd { return exec.Command("sleep", "60") }

// startReady starts cmd, and waits for its first line.
func startReady(t *testing.T, task *loop.Task, cmd *exec.Cmd) *loopos.Process {
	t.Helper()
	var ready loopsync.Event
	cmd.Stdout = loopos.Lines(task.Loop(), func([]byte) { ready.Set() })
	p := testutil.Must(loopos.Start(task.Loop(), cmd))
	testutil.Check(t, ready.Wait(task))
	return p
}

// wantKilledBy fails the test unless sig ended cmd, and it has been reaped.
func wantKilledBy(t *testing.T, cmd *exec.Cmd, sig syscall.Signal) {
	t.Helper()
	if cmd.ProcessState == nil {
		t.Fatal("the child has not been reaped")
	}
	testutil.Equal(t, cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(), sig)
}

// pipeOpenUntilCleanup returns a file for cmd's descriptor 3, whose reader sees EOF when the test ends.
func pipeOpenUntilCleanup(t *testing.T) []*os.File {
	t.Helper()
	r, w, err := os.Pipe()
	testutil.Check(t, err)
	t.Cleanup(func() {
		r.Close()
		w.Close()
	})
	return []*os.File{r}
}
