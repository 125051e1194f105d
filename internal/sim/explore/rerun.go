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

// rerunVariable holds a child's childRequest, as JSON.
const rerunVariable = "TICKLOOP_RERUN"

// rerunTime bounds all the reruns of one seed. It leaves time to end the last within ten seconds.
const rerunTime = 9500 * time.Millisecond

// startDir is where the test binary began, before any test could change directory.
var startDir, _ = os.Getwd() // if that fails, children begin in the current one

// parentOnlyFlags matches the flags that a child does not inherit: those that choose
// what runs and how often, and those that would overwrite the parent's output files.
var parentOnlyFlags = regexp.MustCompile(`^test\.(run|count|failfast|cpu|v|list|bench.*|fuzz.*|.*profile|trace|testlogfile|gocoverdir)$`)

// A childRequest asks a child process for an audit, or else to run the seed in TICKLOOP_REPLAY.
type childRequest struct {
	Search     searchID
	Audit      *auditRequest
	AnswerFile string
	replay     string // for TICKLOOP_REPLAY
}

const answerFilePrefix = "loopsim-rerun-"

// A rerunAnswer is about that one seed. The child's exit status would not do, as it
// also reflects whatever the test checks after Explore.
type rerunAnswer struct {
	Failed  bool
	Summary *summary // nil if the seed ended the process
}

func childRequestFromEnvironment() (*childRequest, error) {
	value := os.Getenv(rerunVariable)
	if value == "" {
		return nil, nil
	}
	request := new(childRequest)
	if err := json.Unmarshal([]byte(value), request); err != nil {
		return nil, fmt.Errorf("loopsim: %s is only for Explore to set: %w", rerunVariable, err)
	}
	if request.Audit == nil && os.Getenv(replayVariable) == "" {
		return nil, nil
	}
	return request, nil
}

// answer tells the parent process how a seed is going. It appends, so that a child that dies meanwhile leaves its earlier answers.
func (r *childRequest) answer(t *testing.T, answer any) {
	file, err := os.OpenFile(r.AnswerFile, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(answer), file.Close())
	}
	if err != nil {
		t.Errorf("loopsim: answering the parent process: %v", err)
	}
}

// rerun runs r in a child process, and returns its answer and its output.
func rerun(ctx context.Context, id searchID, addr address, r replay) (answer rerunAnswer, output string, err error) {
	answers, output, err := runChild[rerunAnswer](ctx, childRequest{Search: id, replay: r.String()}, addr.pattern())
	if err != nil {
		return answer, "", err
	}
	return answers[len(answers)-1], output, nil
}

// runChild runs the tests that match pattern in a child process. It fails if the child gives
// no answer, or if ctx ends first. Even then it returns the answers that there are.
func runChild[Answer any](ctx context.Context, request childRequest, pattern string, flags ...string) (answers []Answer, output string, err error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, "", err
	}
	file, err := os.CreateTemp("", answerFilePrefix)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	defer file.Close()
	request.AnswerFile = file.Name()
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, "", err
	}

	cmd := exec.CommandContext(ctx, binary, slices.Concat(
		[]string{"-test.run=" + pattern, fmt.Sprint("-test.cpu=", runtime.GOMAXPROCS(0))},
		flags,
		flagArgs(func(name string) bool { return !parentOnlyFlags.MatchString(name) }),
		flag.Args())...)
	cmd.Env = append(os.Environ(), replayVariable+"="+request.replay, rerunVariable+"="+string(encoded),
		"GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE")) // by default each child would sleep for a second
	var out excerpt
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = startDir, &out, &out, 100*time.Millisecond

	runErr := cmd.Run()
	for decoder := json.NewDecoder(file); ; {
		var answer Answer
		if decoder.Decode(&answer) != nil {
			break
		}
		answers = append(answers, answer)
	}
	err = ctx.Err()
	if err == nil && len(answers) == 0 {
		err = errors.Join(errors.New("the child process did not reach the seed"), runErr)
	}
	return answers, out.String(), err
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
