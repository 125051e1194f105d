// Bench measures Tickloop beside its peers, and prints the results as Markdown.
//
//	go run . [-run REGEXP] [-rounds N] [-quick] [-cpuprofile DIR]
//
// Every sample comes from a fresh process and checks its own results. A round
// takes one sample of each side, and the order is reversed from round to round.
// A missed target is printed; only a failed check makes the exit status 1.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
)

func benchmarks() []benchmark {
	return slices.Concat(timerBenchmarks(), taskBenchmarks(), networkBenchmarks(), fileBenchmarks(), smallFileBenchmarks(), lineBenchmarks(), logBenchmarks(),
		growthBenchmarks(), handoffBenchmarks(), idleBenchmarks(), simulationBenchmarks(), simulatedStreamBenchmarks(), goroutineBenchmarks())
}

func main() {
	workIfChild()
	var s settings
	pattern := flag.String("run", "", "run the benchmarks that match `regexp`, out of:\n"+strings.Join(names(), "\n"))
	flag.IntVar(&s.rounds, "rounds", 7, "samples of each side")
	flag.BoolVar(&s.quick, "quick", false, "use tiny sizes, to check the code and not to measure")
	flag.StringVar(&s.profiles, "cpuprofile", "", "write a CPU profile of each sample of our side to `directory`")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(os.Stdout, *pattern, s); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func names() (all []string) {
	for _, b := range benchmarks() {
		all = append(all, b.name)
	}
	return all
}

// run prints each benchmark's rows as soon as it has them. One that fails does not stop the rest.
func run(out io.Writer, pattern string, s settings) error {
	selected, err := regexp.Compile(pattern)
	switch {
	case err != nil:
		return fmt.Errorf("-run: %w", err)
	case !slices.ContainsFunc(names(), selected.MatchString):
		return fmt.Errorf("-run %q matches none of %s", pattern, strings.Join(names(), ", "))
	case s.rounds < 1:
		return fmt.Errorf("-rounds must be at least 1, not %d", s.rounds)
	case s.profiles != "":
		if err := os.MkdirAll(s.profiles, 0o777); err != nil {
			return fmt.Errorf("-cpuprofile: %w", err)
		}
	}
	printPreamble(out, s)
	page := page{out: out}
	var failures []error
	for _, b := range benchmarks() {
		if !selected.MatchString(b.name) {
			continue
		}
		var skip skipped
		switch samples, err := b.measure(s); {
		case errors.As(err, &skip):
			page.add(b.table, b.name, "skipped: "+string(skip))
		case err != nil:
			page.add(b.table, b.name, "FAILED")
			failures = append(failures, fmt.Errorf("%s: %w", b.name, err))
		default:
			for _, r := range b.rows {
				page.add(b.table, b.name, r.cells(samples)...)
			}
		}
	}
	return errors.Join(failures...)
}
