package main

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
)

var childTable = &table{
	title:   "Child processes",
	note:    "The child is `cat`, and its own CPU time is not counted. `loopos.Lines` gives lines that the caller may keep.",
	columns: comparisonColumns,
}

func lineBenchmarks() []benchmark {
	lines := func(name, work string, meanLength, count int, target ...goal) benchmark {
		const copying, lending = "bufio.Scanner, with a copy of each line", "bufio.Scanner"
		scan := func(take func([]byte) []byte) func(*worker) {
			return func(w *worker) {
				readLines(w, meanLength, count, func(cmd *exec.Cmd, onLine func([]byte)) {
					scanner := bufio.NewScanner(testutil.Must(cmd.StdoutPipe()))
					w.check(cmd.Start())
					for scanner.Scan() {
						onLine(take(scanner.Bytes()))
					}
					w.check(scanner.Err())
					w.check(cmd.Wait())
				})
			}
		}
		onLoop := func(w *worker) {
			w.onLoop(func(t *loop.Task, l *loop.Loop) {
				readLines(w, meanLength, count, func(cmd *exec.Cmd, onLine func([]byte)) {
					cmd.Stdout = loopos.Lines(l, onLine)
					w.check(loopos.Run(t, cmd))
				})
			})
		}
		return benchmark{
			name:  name,
			table: childTable,
			sides: []side{
				{name: ourSide, ours: true, work: onLoop},
				{name: copying, work: scan(bytes.Clone)},
				{name: lending, work: scan(func(line []byte) []byte { return line })},
			},
			rows: []row{
				comparison{work: work, peer: copying, unit: nanoseconds, target: target},
				comparison{work: "the same, beside lines that cannot be kept", peer: lending, unit: nanoseconds},
			},
		}
	}
	return []benchmark{
		lines("lines", "CPU per line of 40 to 120 bytes", 80, 1_000_000, ratioAtMost(1.2)),
		lines("lines-short", "CPU per line of 4 to 12 bytes", 8, 3_000_000),
		lines("lines-long", "CPU per line of 1,000 to 3,000 bytes", 2000, 40_000),
	}
}

// readLines has run pass on the lines that a child prints, and checks the length of each.
func readLines(w *worker, meanLength, count int, run func(cmd *exec.Cmd, onLine func([]byte))) {
	const distinct, repeats = 1000, 20 // the child prints one file several times
	var lengths [distinct]int
	var text []byte
	for i := range lengths {
		lengths[i] = meanLength/2 + i*7919%(meanLength+1)
		text = append(append(text, bytes.Repeat([]byte("x"), lengths[i])...), '\n')
	}
	count = size(w.job, count, distinct*repeats)
	name, cmd := filepath.Join(w.TempDir(), "lines"), exec.Command("cat")
	w.check(os.WriteFile(name, bytes.Repeat(text, count/distinct/repeats), 0o600))
	for range repeats {
		cmd.Args = append(cmd.Args, name)
	}
	seen := 0
	each := w.cpuEach(count, func() {
		run(cmd, func(line []byte) {
			w.expect("the line's length", len(line), lengths[seen%distinct])
			seen++
		})
	})
	w.expect("lines", seen, count)
	w.send(sample{cost: each})
}
