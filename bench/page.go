package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
)

// A table is a section of the page. Its first column, not listed, is the benchmark's name.
type table struct {
	title, note string
	columns     []string
}

// A row turns a benchmark's results into a line of its table.
type row interface{ cells(results) []string }

// A page writes Markdown, line by line.
type page struct {
	out     io.Writer
	current *table
}

func (p *page) add(t *table, name string, cells ...string) {
	if t != p.current {
		p.current = t
		fmt.Fprintf(p.out, "\n## %s\n\n%s\n\n| name | %s |\n|%s\n",
			t.title, t.note, strings.Join(t.columns, " | "), strings.Repeat("---|", 1+len(t.columns)))
	}
	fmt.Fprintf(p.out, "| %s | %s |%s\n", name, strings.Join(cells, " | "), strings.Repeat(" |", len(t.columns)-len(cells)))
}

func printPreamble(out io.Writer, s settings) {
	fmt.Fprintf(out, "# Benchmarks\n\n%s, %d cores, %s/%s, %s, GOMAXPROCS=%d unless stated. Rounds: %d.\n",
		processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), runtime.GOMAXPROCS(0), s.rounds)
	fmt.Fprintln(out, "Figures are medians. A ratio is the median of the rounds' ratios, with their range.")
	if s.quick {
		fmt.Fprintln(out, "\n**Run with -quick: the sizes are not those stated, and the figures mean nothing.**")
	}
	if s.profiles != "" {
		fmt.Fprintln(out, "\n**Run with -cpuprofile, which slows our side alone.**")
	}
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if m := regexp.MustCompile(`(?m)^model name\s*: (.+)$`).FindSubmatch(info); m != nil {
		return string(m[1])
	}
	return "Unknown processor"
}

// A unit formats a figure.
type unit func(float64) string

func nanoseconds(v float64) string { return scaled(v, "ns", "µs", "ms", "s") }
func byteCount(v float64) string   { return fmt.Sprintf("%.0f B", v) }
func perSecond(v float64) string   { return scaled(v, "/s", "k/s", "M/s") }
func percent(v float64) string     { return fmt.Sprintf("%.2f%%", 100*v) }

// scaled gives three digits, in units that are each a thousand times the one before.
func scaled(v float64, units ...string) string {
	for v >= 999.5 && len(units) > 1 {
		v, units = v/1000, units[1:]
	}
	return fmt.Sprintf("%.3g %s", v, units[0])
}

func yesNo(holds bool) string {
	if holds {
		return "yes"
	}
	return "**no**"
}
