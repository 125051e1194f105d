package loopos_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/looptest"
)

// A writerFunc is also a writer that cannot be compared.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func run(t *testing.T, cmd *exec.Cmd) (err error) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		err = loopos.Run(task, cmd)
		return nil
	})
	return err
}

func TestGrandchildThatHoldsStdoutDoesNotHoldWait(t *testing.T) {
	var out strings.Builder
	cmd := shell("cat <&3 & printf 'last words'")
	cmd.Stdout, cmd.ExtraFiles = &out, pipeOpenUntilCleanup(t)
	cmd.WaitDelay = 20 * time.Millisecond
	testutil.ErrorIs(t, run(t, cmd), exec.ErrWaitDelay)
	testutil.Equal(t, out.String(), "last words")
}

func TestGrandchildsOutputArrivesOrItsLossIsReported(t *testing.T) {
	for _, script := range []string{"(sleep 0.02; echo late) &", "(sleep 0.02; echo late >&2) &"} {
		var out strings.Builder
		cmd := shell(script)
		cmd.Stdout, cmd.Stderr = writerFunc(out.Write), writerFunc(out.Write)
		if err := run(t, cmd); !errors.Is(err, exec.ErrWaitDelay) {
			testutil.Check(t, err)
			testutil.Equal(t, out.String(), "late\n")
		}
	}
}

func TestEveryCallThatWaitsReportsDroppedOutput(t *testing.T) {
	for name, call := range map[string]func(*loop.Task, *exec.Cmd) error{
		"Run": loopos.Run,
		"Wait": func(task *loop.Task, cmd *exec.Cmd) error {
			return testutil.Must(loopos.Start(task.Loop(), cmd)).Wait(task)
		},
		"Stop": func(task *loop.Task, cmd *exec.Cmd) error {
			return testutil.Must(loopos.Start(task.Loop(), cmd)).Stop(task, syscall.SIGCONT, time.Minute)
		},
	} {
		test := func(t *testing.T, task *loop.Task) error {
			cmd := shell("while echo more; do sleep 0.005; done &")
			cmd.Stdout, cmd.WaitDelay = loopos.Lines(task.Loop(), func([]byte) {}), 20*time.Millisecond
			testutil.ErrorIs(t, call(task, cmd), exec.ErrWaitDelay)
			return nil
		}
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(task *loop.Task) error { return test(t, task) })
			looptest.Bubble(t, test)
		})
	}
}

func TestGrandchildThatFloodsStdoutDoesNotHoldWait(t *testing.T) {
	cmd := shell("yes & sleep 0.02")
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		time.Sleep(time.Millisecond) // so that the pipe is never found empty
		return len(p), nil
	})
	cmd.WaitDelay = 20 * time.Millisecond
	testutil.ErrorIs(t, run(t, cmd), exec.ErrWaitDelay)
}

func TestGrandchildThatHoldsStdinDoesNotHoldWait(t *testing.T) {
	cmd := shell("exec 4<&0; cat <&3 & exit 0")
	cmd.Stdin, cmd.ExtraFiles = strings.NewReader(strings.Repeat("x", 4<<20)), pipeOpenUntilCleanup(t)
	testutil.Check(t, run(t, cmd))
}

func TestSlowWriterGetsAllThatPrecededTheExit(t *testing.T) {
	input := strings.Repeat("0123456789", 20_000)
	var out strings.Builder
	cmd := shell("cat <&3 & exec cat")
	cmd.Stdin, cmd.ExtraFiles, cmd.WaitDelay = strings.NewReader(input), pipeOpenUntilCleanup(t), 200*time.Millisecond
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		time.Sleep(20 * time.Millisecond)
		return out.Write(p)
	})
	testutil.ErrorIs(t, run(t, cmd), exec.ErrWaitDelay)
	if out.String() != input {
		t.Errorf("got %d bytes, want the %d that went in", out.Len(), len(input))
	}
}

func TestOneWriterForBothStreamsKeepsTheirOrder(t *testing.T) {
	var out strings.Builder
	cmd := shell("echo 1; echo 2 >&2; echo 3; echo 4 >&2")
	cmd.Stdout, cmd.Stderr = &out, &out
	testutil.Check(t, run(t, cmd))
	testutil.Equal(t, out.String(), "1\n2\n3\n4\n")
}

func TestTwoWritersKeepTheStreamsApart(t *testing.T) {
	var stdout, stderr strings.Builder
	cmd := shell("echo out; echo err >&2")
	cmd.Stdout, cmd.Stderr = writerFunc(stdout.Write), writerFunc(stderr.Write)
	testutil.Check(t, run(t, cmd))
	testutil.Equal(t, stdout.String()+"|"+stderr.String(), "out\n|err\n")
}

func TestAFileGoesStraightToTheChild(t *testing.T) {
	file := testutil.Must(os.Create(filepath.Join(t.TempDir(), "out")))
	defer file.Close()
	cmd := shell("test ! -p /dev/stdout && echo direct")
	cmd.Stdout = file
	testutil.Check(t, run(t, cmd))
	testutil.Equal(t, string(testutil.Must(os.ReadFile(file.Name()))), "direct\n")
}

func TestCopyErrorsAreReturned(t *testing.T) {
	broken := errors.New("broken")
	writes := shell("echo hello")
	writes.Stdout = writerFunc(func([]byte) (int, error) { return 0, broken })
	testutil.ErrorIs(t, run(t, writes), broken)

	reads := exec.Command("cat")
	reads.Stdin = iotest.ErrReader(broken)
	testutil.ErrorIs(t, run(t, reads), broken)
}

func TestStdinThatBlocksDoesNotHoldWait(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close() //nolint:errcheck // it never fails
	cmd := shell("exit 0")
	cmd.Stdin, cmd.WaitDelay = r, 10*time.Millisecond
	testutil.ErrorIs(t, run(t, cmd), exec.ErrWaitDelay)
}
