package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A seed that failed in a bubble is rerun this many times, if there is time, to see how reliably it fails.
const bubbleReruns = 5

// A summary is what a report shows of one run. A child process sends it to its parent.
type summary struct {
	Faults []faultLine // those that were due before the run ended, by number
	Trace  string      // the report of its trace.Log
	// Partial says that Trace lacks the time around the faults, which only a replay keeps.
	Partial bool
}

type faultLine struct {
	Number int
	At     time.Duration
	Text   string
}

// summarize describes the run of w, which kept the selected faults.
func summarize(w World, kept storm.Selection) *summary {
	outcome := w.Outcome()
	if outcome.Stalled {
		return new(summary)
	}
	s := &summary{Partial: w.Log().LacksSurroundings()}
	var instants []time.Duration
	for number, f := range outcome.Planned {
		if kept.Has(number) && f.At <= outcome.Elapsed {
			line := faultLine{number, f.At, f.String()}
			if !f.Begun {
				line.Text += " (it had not begun)"
			}
			s.Faults, instants = append(s.Faults, line), append(instants, f.At, f.At+f.Length)
		}
	}
	s.Trace = w.Log().Report(instants...)
	return s
}

func (s *summary) faultNumbers() (numbers []int) {
	for _, f := range s.Faults {
		numbers = append(numbers, f.Number)
	}
	return numbers
}

// A failure is a seed that has failed, and what reruns have shown about it.
type failure struct {
	addr  address
	first Outcome // of the run in this process

	replay  replay   // of the shortest run that is known to fail
	summary *summary // of that run
	output  string   // of that run, if it was a rerun

	reruns, failedAgain int   // in a bubble
	err                 error // what ended the reruns early
}

// investigate reruns the seed in child processes, until deadline at the latest.
func (f *failure) investigate(id searchID, deadline time.Time) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	needsShrinking := f.first.HadStorm && !f.replay.faults.Limited
	if f.first.InBubble {
		share := time.Until(deadline)
		if needsShrinking {
			share /= 3
		}
		ctx, cancel := context.WithTimeout(ctx, share)
		defer cancel()
		f.countFailures(ctx, id)
	}
	if needsShrinking {
		f.shrink(ctx, id)
	}
	if f.summary.Partial && f.err == nil {
		f.complete(ctx, id)
	}
}

// complete replaces the summary of the first run with that of a replay, if that fails too.
func (f *failure) complete(ctx context.Context, id searchID) {
	answer, _, err := rerun(ctx, id, f.addr, f.replay)
	if err == nil && answer.Summary != nil {
		f.summary = answer.Summary
	}
}

func (f *failure) countFailures(ctx context.Context, id searchID) {
	for ; f.reruns < bubbleReruns; f.reruns++ {
		answer, _, err := rerun(ctx, id, f.addr, f.replay)
		if err != nil {
			if ctx.Err() == nil {
				f.err = err
			}
			return
		}
		if answer.Failed {
			f.failedAgain++
		}
	}
}

func (f *failure) shrink(ctx context.Context, id searchID) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	first := f.summary // a rerun may have any of its faults, even one that an earlier rerun left out
	kept := storm.Shrink(ctx, first.faultNumbers(), func(fewer []int) ([]int, bool) {
		r := replay{f.replay.seed, storm.Only(fewer)}
		answer, output, err := rerun(ctx, id, f.addr, r)
		if err != nil {
			cancel(err)
		}
		if !answer.Failed {
			return nil, false
		}
		if answer.Summary == nil { // it ended its process, so only the faults are known
			answer.Summary = &summary{Faults: slices.DeleteFunc(slices.Clone(first.Faults), func(l faultLine) bool { return !r.faults.Has(l.Number) })}
		}
		f.summary, f.output = answer.Summary, output
		return f.summary.faultNumbers(), true
	})
	f.replay.faults, f.err = storm.Only(kept), context.Cause(ctx)
}

func (f *failure) report() string {
	var b strings.Builder
	fmt.Fprintf(&b, "loopsim: seed %d failed.\n", f.replay.seed)
	if f.first.Stalled {
		b.WriteString("It stalled, so it was not rerun.\n")
	} else if f.first.InBubble {
		fmt.Fprintf(&b, "It ran in a bubble, so it may not replay. It failed again in %d of %d reruns.\n", f.failedAgain, f.reruns)
	}
	switch {
	case errors.Is(f.err, context.DeadlineExceeded):
		b.WriteString("The time for reruns ran out, so some of the faults below may not be needed.\n")
	case f.err != nil:
		fmt.Fprintf(&b, "It could not be rerun: %v\n", f.err)
	}
	if f.first.HadStorm && f.replay.faults.Limited {
		fmt.Fprintf(&b, "shrunk from %d faults to %d\n", len(f.first.Planned), len(f.summary.Faults))
	}
	for _, line := range slices.SortedStableFunc(slices.Values(f.summary.Faults), func(a, b faultLine) int { return cmp.Compare(a.At, b.At) }) {
		fmt.Fprintf(&b, "\t%s  %s\n", trace.Timestamp(line.At), line.Text)
	}
	b.WriteString(trace.Section("The shrunk run fails with:", f.output))
	b.WriteString(f.summary.Trace)
	fmt.Fprintf(&b, "To replay it:\n\t%s\n", f.addr.command(f.replay))
	return b.String()
}
