package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ourSide is the name of our side where there is only one.
const ourSide = "tickloop"

var (
	comparisonColumns = []string{"work", "ours", "peer", "ratio", "target", "holds", "aim", "reached"}

	peersTable = &table{
		title:   "Beside the peers",
		note:    "Each server runs on one core, with GOMAXPROCS=1, and its client on another, over loopback.",
		columns: comparisonColumns,
	}
)

// A comparison is a row that sets a figure of ours against a peer's, against goals, or both.
type comparison struct {
	work        string
	ours, peer  string // sides; ours defaults to ourSide, and peer may be empty
	figure      figure // defaults to cost
	unit        unit
	speedup     bool // the ratio is the peer's figure over ours, not ours over the peer's
	target, aim []goal
}

// An outcome is what goals are judged on.
type outcome struct {
	value, ratio float64
	other        func(figure) float64 // of our side
}

// A goal describes itself, and says whether it is met.
type goal func(outcome) (text string, met bool)

func ratioAtLeast(least float64) goal {
	return func(o outcome) (string, bool) { return fmt.Sprintf("≥ %.3gx", least), o.ratio >= least }
}

func ratioAtMost(most float64) goal {
	return func(o outcome) (string, bool) { return fmt.Sprintf("≤ %.3gx", most), o.ratio <= most }
}

func atLeast(least float64, u unit) goal {
	return func(o outcome) (string, bool) { return "≥ " + u(least), o.value >= least }
}

func atMost(most float64, u unit) goal {
	return func(o outcome) (string, bool) { return "≤ " + u(most), o.value <= most }
}

// allocsAtMost allows a hundredth more, for the runtime's own allocations and for tables that grow.
func allocsAtMost(most float64) goal {
	return func(o outcome) (string, bool) {
		return fmt.Sprintf("allocations ≤ %g (%.2f)", most, o.other(allocs)), o.other(allocs) <= most+0.01
	}
}

func withoutSpinning(o outcome) (string, bool) {
	return fmt.Sprintf("CPU ≤ 25%% (%s)", percent(o.other(cpuShare))), o.other(cpuShare) <= 0.25
}

func (c comparison) cells(r results) []string {
	side, f := cmp.Or(c.ours, ourSide), cmp.Or(c.figure, cost)
	ours := r.series(side, f)
	o := outcome{value: median(ours), other: func(f figure) float64 { return median(r.series(side, f)) }}
	var peerCell, ratioCell string
	if c.peer != "" {
		peer := r.series(c.peer, f)
		quotients, sense := ratios(ours, peer), ""
		if c.speedup {
			quotients, sense = ratios(peer, ours), " as fast"
		}
		o.ratio = median(quotients)
		peerCell = c.peer + ": " + c.unit(median(peer))
		ratioCell = fmt.Sprintf("%.3gx%s (%.3g–%.3g)", o.ratio, sense, slices.Min(quotients), slices.Max(quotients))
	}
	return slices.Concat([]string{c.work, c.unit(o.value), peerCell, ratioCell}, o.judge(c.target), o.judge(c.aim))
}

// judge returns two cells: the goals, and whether all of them are met.
func (o outcome) judge(goals []goal) []string {
	if len(goals) == 0 {
		return []string{"", ""}
	}
	texts, all := make([]string, len(goals)), true
	for i, g := range goals {
		text, met := g(o)
		texts[i], all = text, all && met
	}
	return []string{strings.Join(texts, ", "), yesNo(all)}
}

// duel makes the benchmark with one row and two sides.
func duel(name string, c comparison, ours, peer func(*worker)) benchmark {
	return benchmark{
		name:  name,
		table: peersTable,
		sides: []side{{name: ourSide, ours: true, work: ours}, {name: c.peer, work: peer}},
		rows:  []row{c},
	}
}
