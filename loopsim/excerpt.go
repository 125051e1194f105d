package loopsim

import (
	"regexp"
	"slices"
	"strings"
)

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
		if line = strings.TrimSpace(line); line != "" && !testingLine.MatchString(line) {
			b.WriteString("\t" + line + "\n")
		}
	}
	return b.String()
}
