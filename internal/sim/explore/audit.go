package explore

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A daemon that uses package os or package time is beyond the reach of a world's faults,
// and so passes every storm. The audit finds that out by rerunning a few seeds that have
// passed. It needs a child process, as it changes a limit of the whole process, and as
// correct code may crash in a synctest bubble. This file is the parent's side.

const (
	maxAuditedSeeds = 4
	// The child gets rerunTime, and auditSlowdown times as long as its seeds took in the parent.
	auditSlowdown = 10
	// maxNamedFiles bounds the files that one message names.
	maxNamedFiles = 16
)

const (
	realFilesAdvice = `A world's crashes and disk errors do not reach package os's files, so a missing sync would pass.
Keep the daemon's files with loopfs. If these are not its state, call w.AllowRealFiles before Run.`

	realTimeAdvice = `Package time stands almost still in a world, so a timeout or a lease that uses it is never tested.
Use Loop.Now, Loop.Since, Task.Sleep and Task.Timeout. For code that must use package time, run the world in w.Bubble.`
)

// An auditRequest asks a child process to audit seeds.
type auditRequest struct {
	Seeds []uint64
	// Unlimited has the child run them plainly, with no limit on the size of files, and do no more.
	Unlimited bool
}

// An auditAnswer is the child's latest word on one seed.
type auditAnswer struct {
	Seed    uint64
	Verdict verdict
	Detail  string
}

type verdict int

const (
	inLimitedRun verdict = iota // Run has begun under the limit on the size of files, and has not ended
	inProgress
	passed
	notJudged   // Detail says why
	wroteFile   // Detail is empty
	followsTime // Detail says what changed
	blocked     // Detail has the stack
)

// An audit is what the seeds of one call of Range have left to be audited.
type audit struct {
	seeds  []uint64
	took   time.Duration // by those seeds
	traced bool          // some seed has set a trace, which the child would write again
}

// consider is given each seed that has passed.
func (a *audit) consider(seed uint64, took time.Duration) {
	if len(a.seeds) == 0 || seed%replayEvery == 0 && len(a.seeds) < maxAuditedSeeds {
		a.seeds, a.took = append(a.seeds, seed), a.took+took
	}
}

// run audits the seeds, and fails t if one of them uses real files or real time.
func (a *audit) run(t *testing.T, id searchID, addressOf func(seed uint64) address) {
	t.Helper()
	switch {
	case len(a.seeds) == 0:
		return
	case a.traced:
		t.Log("loopsim: not audited for real files and real time, because a trace was set")
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeLeft(t, rerunTime+auditSlowdown*a.took))
	defer cancel()
	result := runAudit(ctx, id, auditRequest{Seeds: a.seeds})
	if result.diedUnderLimit() && ctx.Err() == nil {
		// A daemon may exit on a failed write before the signal is answered. Then the limit alone makes the difference.
		again := runAudit(ctx, id, auditRequest{Seeds: []uint64{result.last().Seed}, Unlimited: true})
		if again.last().Verdict == passed {
			result.answers, result.opened = []auditAnswer{{Seed: again.last().Seed, Verdict: wroteFile}}, again.opened
		}
	}

	if problem := result.problem(); problem != "" {
		seed := result.last().Seed
		t.Errorf("loopsim: seed %d fails the audit: %s\nTo repeat it:\n\t%s", seed, problem, addressOf(seed).command(replay{seed: seed}))
	} else if doubt := result.doubt(a.seeds); doubt != "" {
		t.Logf("loopsim: the audit for real files and real time could not judge %s", doubt)
	}
}

// An auditResult is what one child process has shown.
type auditResult struct {
	answers []auditAnswer
	opened  []string // the last files that it opened before it wrote to one, the latest first
	output  string
	err     error
}

func runAudit(ctx context.Context, id searchID, request auditRequest) (result auditResult) {
	result.opened, result.err = withTestLog(func(path string) (err error) {
		result.answers, result.output, err = runChild[auditAnswer](ctx, childRequest{Search: id, Audit: &request},
			address{test: id.Test}.pattern(), "-test.testlogfile="+path)
		return err
	})
	return result
}

func (r *auditResult) last() auditAnswer {
	if len(r.answers) == 0 {
		return auditAnswer{Verdict: inProgress}
	}
	return r.answers[len(r.answers)-1]
}

func (r *auditResult) diedUnderLimit() bool { return r.last().Verdict == inLimitedRun }

// problem returns the cause of a failure and its cure, or "". The child says no more after one.
func (r *auditResult) problem() string {
	switch last := r.last(); last.Verdict {
	case wroteFile:
		var files strings.Builder
		for _, name := range r.opened {
			files.WriteString("\t" + trace.Quote(name) + "\n")
		}
		return "something wrote to a real file during Run.\n" +
			trace.Section("The files that had been opened, the latest first:", files.String()) + realFilesAdvice
	case followsTime:
		return "the run changes when package time follows the world's time.\n" + last.Detail + "\n" + realTimeAdvice
	case blocked:
		return "code in Run blocks on package time, which stops the whole world:\n\n" + last.Detail + "\n\n" + realTimeAdvice
	default:
		return ""
	}
}

// doubt names the first of seeds that has not passed, and says why. It returns "" if all have.
func (r *auditResult) doubt(seeds []uint64) string {
	latest := map[uint64]auditAnswer{}
	for _, answer := range r.answers {
		latest[answer.Seed] = answer
	}
	for _, seed := range seeds {
		switch answer := latest[seed]; {
		case answer.Verdict == passed:
		case answer.Verdict == notJudged:
			return fmt.Sprintf("seed %d: %s", seed, answer.Detail)
		case errors.Is(r.err, context.DeadlineExceeded):
			return fmt.Sprintf("seed %d: its time ran out", seed)
		default:
			return fmt.Sprintf("seed %d: %v\n%s", seed, cmp.Or(r.err, errors.New("the child process ended early")), r.output)
		}
	}
	return ""
}

// withTestLog calls run with a path for the flag -test.testlogfile, to which package testing
// reports each file that is opened. It is a named pipe, which no limit on a file's size concerns.
func withTestLog(run func(path string) error) (opened []string, err error) {
	dir, err := os.MkdirTemp("", "loopsim-audit-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "testlog")
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	writer, err := os.OpenFile(path, os.O_RDWR, 0) // while it is open, the reader neither waits to open nor sees the end
	if err != nil {
		return nil, err
	}
	reader, err := os.Open(path)
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	defer reader.Close()
	files := make(chan []string)
	go func() { files <- readOpenedFiles(reader) }()
	err = errors.Join(run(path), writer.Close())
	return <-files, err
}

// readOpenedFiles reads a test log to its end. It returns the last files that were opened before the child's mark.
func readOpenedFiles(log io.Reader) (latestFirst []string) {
	for lines := bufio.NewScanner(log); lines.Scan(); {
		operation, name, _ := strings.Cut(lines.Text(), " ")
		if operation == "getenv" && strings.HasPrefix(name, testLogMark) {
			break
		}
		if operation == "open" && !strings.HasPrefix(filepath.Base(name), answerFilePrefix) {
			latestFirst = slices.DeleteFunc(latestFirst, func(other string) bool { return other == name })
			latestFirst = slices.Insert(latestFirst[:min(len(latestFirst), maxNamedFiles-1)], 0, name)
		}
	}
	_, _ = io.Copy(io.Discard, log) // or the child would block
	return latestFirst
}
