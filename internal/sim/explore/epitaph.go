package explore

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
)

// An Epitaph names the seed that was running if the process dies: by a panic on a goroutine
// of the code under test, a fatal error, os.Exit or a timeout. No code of the process runs
// then, so the words are left with tail(1), which prints its last line when its input ends.
type Epitaph struct {
	tail  *exec.Cmd // nil if it could not be started, which is no reason to fail a test
	lines io.Writer
}

// NewEpitaph returns an Epitaph that is blank. The caller must close it.
func NewEpitaph() *Epitaph {
	tail := exec.Command("tail", "-n", "1") //nolint:noctx // it must outlive the process
	tail.Stdout = os.Stderr
	lines, err := tail.StdinPipe()
	if err != nil || tail.Start() != nil {
		return new(Epitaph)
	}
	return &Epitaph{tail, lines}
}

// Set names the seed that tb is about to run.
func (e *Epitaph) Set(tb testing.TB, seed uint64) {
	if e.tail != nil {
		_, _ = fmt.Fprintf(e.lines, "loopsim: seed %d was running in %s when the test binary ended.\n", seed, tb.Name())
	}
}

// Close ends the Epitaph unprinted. It may be called again.
func (e *Epitaph) Close() {
	if e.tail != nil {
		_ = e.tail.Process.Kill()
		_ = e.tail.Wait() // it reports the kill
		e.tail = nil
	}
}
