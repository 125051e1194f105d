package trace

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// A Log remembers the last recentLogLines of each source, and maxLogLine bytes of each.
const (
	recentLogLines = 12
	maxLogLine     = 1 << 10
)

// A logLine is output of the program under test. It is not an Event, and is left out of the digest.
type logLine struct {
	at   time.Duration
	text string
}

// Print adds one line of a program's log to the traces. Any goroutine may call it.
func (l *Log) Print(at time.Duration, source, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text != nil {
		l.writeText(formatLine(at, source, "log "+text))
	}
	if l.chrome != nil {
		l.chrome.addLogLine(at, source, text)
	}
	if len(text) > maxLogLine {
		text = strings.ToValidUTF8(text[:maxLogLine], "") + "..."
	}
	if l.logLines == nil {
		l.logLines = map[string][]logLine{}
	}
	lines := l.logLines[source]
	if len(lines) == recentLogLines {
		lines = slices.Delete(lines, 0, 1)
	}
	l.logLines[source] = append(lines, logLine{at, text})
}

// RecentLogLines returns the last lines that each source has printed, source by source.
func (l *Log) RecentLogLines() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var b strings.Builder
	for _, source := range slices.Sorted(maps.Keys(l.logLines)) {
		for _, line := range l.logLines[source] {
			b.WriteString(formatLine(line.at, source, line.text) + "\n")
		}
	}
	return b.String()
}
