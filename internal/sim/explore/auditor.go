package explore

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// This file is the child's side of the audit. It runs each seed twice: plainly, while no
// real file can be written, and then in a bubble, where package time follows the world's.

// An Auditor watches one world's Run. The world calls its methods.
type Auditor interface {
	// BeginRun and EndRun bracket Run. The error is Run's, or says that it did not return.
	BeginRun()
	EndRun(error)
	// Move is called before the world's time moves on to the given reading.
	Move(to time.Duration)
	// AllowRealFiles is called at most once, before or during Run.
	AllowRealFiles()
	// TLSTime returns the clock by which TLS judges certificates and sessions, or nil for package time's.
	TLSTime() func() time.Time
}

// A runEnd records how Run has ended.
type runEnd struct {
	ended bool
	err   error
}

func (r runEnd) String() string {
	if r.err == nil {
		return "Run succeeds"
	}
	return "Run fails: " + r.err.Error()
}

// auditSeeds answers the parent's request, and skips the rest of the test.
func (e *exploration) auditSeeds() {
	for _, seed := range e.child.Audit.Seeds {
		a := &seedAudit{search: e.search, seed: seed}
		e.t.Run(subtestName(seed), a.run)
		if a.failed {
			break
		}
	}
	e.t.SkipNow()
}

// A seedAudit is the audit of one seed.
type seedAudit struct {
	*search
	seed   uint64
	failed bool // the parent has been told of a problem
}

func (a *seedAudit) answer(t *testing.T, v verdict, detail string) {
	if !a.failed {
		a.failed = v == wroteFile || v == followsTime || v == blocked
		a.child.answer(t, auditAnswer{a.seed, v, detail})
	}
}

func (a *seedAudit) world(auditor Auditor) World {
	w := a.newWorld(a.seed, storm.Selection{})
	w.Log().History = new(trace.History)
	w.SetAuditor(auditor)
	return w
}

func (a *seedAudit) run(t *testing.T) {
	files := &fileAuditor{unlimited: a.child.Audit.Unlimited, answer: func(v verdict) { a.answer(t, v, "") }}
	plain := a.world(files)
	files.watch(func() { plain.Test(t) })
	switch outcome := plain.Outcome(); {
	case a.failed:
	case t.Failed() || outcome.Stalled:
		a.answer(t, notJudged, "it fails when it is run alone in a new process")
	case files.err != nil:
		a.answer(t, notJudged, "limiting the size of files: "+files.err.Error())
	case outcome.InBubble || !files.end.ended || files.unlimited:
		a.answer(t, passed, "")
	case outcome.Elapsed > maxFollowed:
		a.answer(t, notJudged, "its world runs for longer than package time can follow")
	default:
		a.auditTime(t, plain.Log().Past(), files.end)
	}
}

// auditTime compares the plain run with one in which package time follows the world's.
//
// TLS rightly uses real time, and no one clock suits all its certificates: one made before Run
// may expire on the world's time, and one made during Run is not yet valid on a clock that
// stands still. So the seed passes if it does with either.
func (a *seedAudit) auditTime(t *testing.T, plainLog *trace.Log, plain runEnd) {
	follow := func(clock *timeAuditor, judged func(verdict, string)) {
		w, refused := a.world(clock), false
		test := func(t *testing.T) {
			defer func() {
				panicked := recover()
				refused = refusedByT.MatchString(fmt.Sprint(panicked))
				judged(compareRuns(plainLog, w.Log(), plain, clock, panicked))
			}()
			w.Test(t)
		}
		clock.inBubble(t, test)
		if refused && a.sameInSubtest(t, plainLog) { // a subtest of t has those methods, even if it begins in the bubble
			w = a.world(clock)
			clock.inBubble(t, func(*testing.T) { t.Run("followed", test) })
		}
	}
	first := &timeAuditor{stopsTLSTime: true}
	defer func() { // the first run may end in t.FailNow
		if a.failed && first.usedTLS.Load() {
			follow(new(timeAuditor), func(v verdict, _ string) {
				if v == passed {
					a.failed = false
					a.answer(t, passed, "")
				}
			})
		}
	}()
	follow(first, func(v verdict, detail string) { a.answer(t, v, detail) })
}

// sameInSubtest reports whether a plain run has the same events in a subtest of t, which has another name.
func (a *seedAudit) sameInSubtest(t *testing.T, plainLog *trace.Log) bool {
	w := a.world(nil)
	return t.Run("plain", w.Test) && trace.Difference(plainLog, w.Log(), "", "") == ""
}

// compareRuns judges a run in which package time followed the world's, given the plain one and any panic of the test.
func compareRuns(plainLog, followedLog *trace.Log, plain runEnd, followed *timeAuditor, panicked any) (verdict, string) {
	switch {
	case blamesBubble(panicked) || blamesBubble(followed.end.err):
		return notJudged, "its test does something that package synctest forbids"
	case !followed.end.ended:
		return notJudged, "its test does not reach Run in a synctest bubble"
	case followed.leftBehind:
		return notJudged, "its world runs for longer than package time can follow"
	case followed.blockedStack() != "":
		return blocked, followed.blockedStack()
	}
	const plainName, followedName = "on real time", "on the world's time"
	detail := trace.Difference(plainLog, followedLog, plainName, followedName)
	if (plain.err == nil) != (followed.end.err == nil) {
		ends := fmt.Sprintf("%s, %v; %s, %v", plainName, plain, followedName, followed.end)
		if detail == "" {
			return followsTime, ends
		}
		detail += "\n" + ends
	}
	if detail == "" {
		return passed, ""
	}
	return followsTime, detail
}

// synctestComplaint matches the ways in which the runtime and the standard library refuse
// something in a bubble. The mere word would not do, as every traceback from a bubble has it.
var synctestComplaint = regexp.MustCompile(`(inside|outside|another|multiple|within a) synctest bubble|synctest (channel|timer)|synctest\.\w+ (called|not supported)`)

// refusedByT matches the panics of the methods that a bubble's own T lacks.
var refusedByT = regexp.MustCompile(`^testing: t\.(Run|Deadline) called inside`)

func blamesBubble(failure any) bool { return synctestComplaint.MatchString(fmt.Sprint(failure)) }
