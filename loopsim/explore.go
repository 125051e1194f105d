package loopsim

import (
	"testing"

	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/sim/explore"
	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// Explore calls test with a new world for each seed from 0 to seeds-1, in subtests
// named seed=N, and stops at the first that fails. It then prints a report: the events and log
// lines around the faults and at the end, and the command that replays them. A seed also
// fails if a connection's handler or callback panics and no loopnet.WithErrorHandler
// takes the panic. If every seed passes, Explore judges the calls of [World.Sometimes].
//
// If the failing seed had a storm, Explore first reruns it with fewer faults, for ten
// seconds at most, and reports the shortest run that fails in any way. The reruns are
// child processes of the test binary, with its flags and environment.
//
// TICKLOOP_SEEDS=from-to in the environment replaces the range, and includes both
// ends. A seed that the -run flag names is run even if it is outside the range.
//
// Seeds 0 to 3, and every sixteenth, are run twice in their subtest, which fails
// with the first event that differs unless the runs are the same. So test must
// make all its state afresh, and must not call t.Parallel. A world in a bubble need
// not replay, and is not checked: if it fails, other than by a stall, the report says
// how often it failed again.
//
// When the seeds have passed, Explore audits the first and every sixteenth, four at most,
// in one child process. That runs TestMain, the code before Explore and deferred calls, and
// skips the rest of the test. The test fails if:
//   - anything writes to a real file during Run, unless [World.AllowRealFiles] came before;
//   - the events, or whether Run fails, change when package time follows the world's time;
//   - code in Run blocks on package time.
//
// A world in a bubble gets only the first check. If the child cannot judge within 9.5 s plus
// ten times those seeds' duration, Explore logs that and passes. There is no audit under
// TICKLOOP_REPLAY, or if a trace was set.
//
// The checks of time run the test in a testing/synctest bubble. So they cannot judge a seed that waits for a
// goroutine which was started outside it, or that lasts over 150 years.
//
// TICKLOOP_REPLAY, in a report's command, holds the seed and the numbers of the faults to keep. Without it
// the command runs the whole storm. So that a crash of the test binary names the seed, Explore adds
// tracebacklabels=1 to GODEBUG.
func Explore(t *testing.T, seeds int, test func(*testing.T, *World)) {
	t.Helper()
	misuse.MustHaveFunc("loopsim: Explore", test != nil)
	if seeds <= 0 {
		panicMisuse("Explore", "the number of seeds must be positive, not %d", seeds)
	}
	explore.Range(t, seeds, worldsFor(test))
}

// Fuzz is [Explore] on Go's fuzzing engine. With go test -fuzz it tries seeds on every
// core until one fails or -fuzztime is up, and keeps a failing seed in testdata. A plain
// go test runs seeds 0 to 3, and those in testdata. [World.Sometimes] is not judged,
// and no seed is audited.
//
// Fuzz calls f.Add and f.Fuzz, so the caller must not.
//
// The engine gives one seed ten seconds in all, shrinking included. A kept seed is four 16-bit numbers, the
// lowest first.
func Fuzz(f *testing.F, test func(*testing.T, *World)) {
	f.Helper()
	misuse.MustHaveFunc("loopsim: Fuzz", test != nil)
	explore.Fuzz(f, worldsFor(test))
}

// Sometimes checks that a test reaches a situation at all, such as a change of leader
// or the recovery of a torn log. [Explore] fails if happened was false at every call
// with this what, in every seed: a test that never gets there proves nothing about it.
//
// It is judged only when Explore runs its whole range, so not under TICKLOOP_SEEDS,
// nor when the -run flag picks seeds. Any goroutine may call it.
//
// A call that no seed reaches is not noticed, so put it where every run passes.
func (w *World) Sometimes(what string, happened bool) { w.situations.Note(what, happened) }

// An exploredWorld is a World as package explore sees it.
type exploredWorld struct {
	world *World
	test  func(*testing.T, *World)
}

func worldsFor(test func(*testing.T, *World)) explore.NewWorld {
	return func(seed uint64, kept storm.Selection) explore.World {
		w := New(seed)
		w.storms.kept, w.log.TaskName = kept, w.runningTask
		return exploredWorld{w, test}
	}
}

func (e exploredWorld) Test(t *testing.T) { e.test(t, e.world) }
func (e exploredWorld) Log() *trace.Log   { return &e.world.log }

func (e exploredWorld) SetAuditor(a explore.Auditor) { e.world.auditor = a }

func (e exploredWorld) Outcome() explore.Outcome {
	w := e.world
	if err := w.abandoned.Load(); err != nil {
		return explore.Outcome{Situations: &w.situations, HandlerPanic: *err, Stalled: true}
	}
	o := explore.Outcome{Situations: &w.situations, HandlerPanic: w.handlerPanic, InBubble: w.bubble != nil}
	o.Stalled = o.InBubble && w.bubble.Stalled()
	if !o.Stalled {
		o.Elapsed, o.HadStorm, o.Planned = w.agenda.Now(), w.storms.count > 0, w.storms.planned
	}
	return o
}

// runningTask returns the name of the task that is running on a host, or "".
func (w *World) runningTask(host int32) string {
	if p := w.stepping; p != nil && p.host.node.ID == host {
		return p.inner.TaskName()
	}
	return ""
}
