package explore

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// A failing seed is rerun in child processes, because a test that has failed cannot be
// run again in its own: t.Fatal and panics end it, and a failure cannot be taken back.

// rerunVariable holds a child's rerunRequest, as JSON.
const rerunVariable = "TICKLOOP_RERUN"

// rerunTime bounds all the reruns of one seed. It leaves time to end the last within ten seconds.
const rerunTime = 9500 * time.Millisecond

// startDir is where the test binary began, before any test could change directory.
var startDir, _ = os.Getwd() // if that fails, children begin in the current one

// parentOnlyFlags matches the flags that a child does not inherit: those that choose
// what runs and how often, and those that would overwrite the parent's output files.
var parentOnlyFlags = regexp.MustCompile(`^test\.(run|count|cpu|v|list|bench.*|fuzz.*|.*profile|trace|testlogfile|gocoverdir)$`)

// A rerunRequest asks a child process to run the seed in TICKLOOP_REPLAY.
type rerunRequest struct {
	Search     searchID
	AnswerFile string
}

// A rerunAnswer is about that one seed. The child's exit status would not do, as it
// also reflects whatever the test checks after Explore.
type rerunAnswer struct {
	Failed  bool
	Summary *summary // nil if the seed ended the process
}

func rerunFromEnvironment() (*rerunRequest, error) {
	value := os.Getenv(rerunVariable)
	if value == "" || os.Getenv(replayVariable) == "" {
		return nil, nil
	}
	request := new(rerunRequest)
	if err := json.Unmarshal([]byte(value), request); err != nil {
		return nil, fmt.Errorf("loopsim: %s is only for Explore to set: %w", rerunVariable, err)
	}
	return request, nil
}

// answer tells the parent process how the seed went.
func (r *rerunRequest) answer(t *testing.T, answer rerunAnswer) {
	data, err := json.Marshal(answer)
	err = errors.Join(err, os.WriteFile(r.AnswerFile, data, 0o600))
	if err != nil {
		t.Errorf("loopsim: answering the parent process: %v", err)
	}
}

// rerun runs r in a child process, and returns its answer and its output.
func rerun(ctx context.Context, id searchID, addr address, r replay) (answer rerunAnswer, output string, err error) {
	binary, err := os.Executable()
	if err != nil {
		return answer, "", err
	}
	file, err := os.CreateTemp("", "loopsim-rerun-")
	if err != nil {
		return answer, "", err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	defer file.Close()
	request, err := json.Marshal(rerunRequest{id, file.Name()})
	if err != nil {
		return answer, "", err
	}

	cmd := exec.CommandContext(ctx, binary, slices.Concat(
		[]string{"-test.run=" + addr.pattern, fmt.Sprint("-test.cpu=", runtime.GOMAXPROCS(0))},
		flagArgs(func(name string) bool { return !parentOnlyFlags.MatchString(name) }),
		flag.Args())...)
	cmd.Env = append(os.Environ(), replayVariable+"="+r.String(), rerunVariable+"="+string(request),
		"GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE")) // by default each child would sleep for a second
	var out excerpt
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = startDir, &out, &out, 100*time.Millisecond

	runErr := cmd.Run()
	if ctx.Err() != nil {
		return answer, "", ctx.Err()
	}
	if err := json.NewDecoder(file).Decode(&answer); err != nil {
		return answer, "", errors.Join(errors.New("the child process did not reach the seed"), runErr)
	}
	return answer, out.String(), nil
}

// An excerpt keeps this many bytes from each end of what is written to it.
const excerptEnd = 2 << 10

// testingLine matches what package testing prints around a test's own output.
var testingLine = regexp.MustCompile(`^\s*(--- (FAIL|PASS|SKIP): |(FAIL|PASS)$|coverage: )`)

// An excerpt keeps the beginning and the end of a child process's output. The cause
// of a panic comes first, and a test's error last.
type excerpt struct {
	head, tail []byte
	skipped    bool
}

func (e *excerpt) Write(p []byte) (int, error) {
	n := min(len(p), excerptEnd-len(e.head))
	e.head, e.tail = append(e.head, p[:n]...), append(e.tail, p[n:]...)
	if extra := len(e.tail) - excerptEnd; extra > 0 {
		e.tail, e.skipped = slices.Delete(e.tail, 0, extra), true
	}
	return len(p), nil
}

// String returns the output as indented lines, without those of package testing.
func (e *excerpt) String() string {
	gap := ""
	if e.skipped {
		gap = "\n[...]\n"
	}
	var b strings.Builder
	for line := range strings.Lines(string(e.head) + gap + string(e.tail)) {
		line = strings.TrimSpace(line)
		if line != "" && !testingLine.MatchString(line) {
			b.WriteString("\t" + line + "\n")
		}
	}
	return b.String()
}
