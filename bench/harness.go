package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

type settings struct {
	rounds   int
	quick    bool
	profiles string
}

// A benchmark is one piece of work, the sides that do it, and the rows that report on it.
type benchmark struct {
	name  string
	table *table
	sides []side
	rows  []row
}

// A side is one way to do the work.
type side struct {
	name    string
	ours    bool
	oneProc bool                      // work runs with GOMAXPROCS=1
	work    func(*worker)             // runs in a child process
	drive   func(job) (sample, error) // runs in the parent; by default, it collects what work sends
}

// A sample is the figures from one run of one side. Times are in nanoseconds.
type sample map[figure]float64

type figure string

const (
	cost     figure = "cost" // time or bytes for one operation
	allocs   figure = "allocs"
	cpuShare figure = "CPU" // of one core
)

// results holds each side's samples, by round.
type results map[string][]sample

// skipped is the error of a benchmark that cannot run on this machine.
type skipped string

func (s skipped) Error() string { return string(s) }

func (b benchmark) measure(s settings) (results, error) {
	all, order := results{}, slices.Clone(b.sides)
	for round := range s.rounds {
		for _, side := range order {
			j := job{Benchmark: b.name, Side: side.name, OneProc: side.oneProc, Quick: s.quick}
			if side.ours && s.profiles != "" {
				name := fmt.Sprintf("%s.%s.%d.prof", b.name, strings.ReplaceAll(side.name, " ", "-"), round+1)
				j.Profile = filepath.Join(s.profiles, name)
			}
			drive := side.drive
			if drive == nil {
				drive = collect
			}
			got, err := drive(j)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", side.name, err)
			}
			all[side.name] = append(all[side.name], got)
		}
		slices.Reverse(order)
	}
	return all, nil
}

// series returns one figure of one side, by round.
func (r results) series(side string, f figure) []float64 {
	var values []float64
	for _, s := range r[side] {
		if value, ok := s[f]; ok {
			values = append(values, value)
		}
	}
	if values == nil {
		panic(fmt.Sprintf("bench: side %q has no figure %q", side, f))
	}
	return values
}

// ratios divides round by round, which cancels the noise that lasts longer than a round.
func ratios(above, below []float64) []float64 {
	quotients := make([]float64, len(above))
	for i := range above {
		quotients[i] = above[i] / below[i]
	}
	return quotients
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
