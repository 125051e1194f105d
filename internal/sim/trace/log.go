package trace

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// recentEvents is how many events a Log remembers.
const recentEvents = 32

// A Log takes a world's events. Its zero value is ready to use. Its methods
// belong to the world's goroutine unless they say otherwise.
type Log struct {
	// History, if it is not nil, gets every event.
	History *History
	// TaskName, if it is not nil, returns the name of the task that is running on a
	// host, or "". Only Report shows the names.
	TaskName func(host int32) string

	hosts   []string
	digest  uint64
	recent  [recentEvents]Event
	files   [recentEvents]FileCall // what recent points to
	tasks   [recentEvents]string   // the names for recent
	count   uint64                 // of the events that have passed through recent
	losses  []loss                 // the last ones, oldest first
	hazards []hazard               // oldest first
	tracing bool                   // a trace has been set, so Record must take mu

	mu       sync.Mutex // guards the rest, which Print uses from any goroutine
	text     io.Writer
	chrome   *chromeTrace
	err      error
	logLines map[string][]logLine // the last ones of each source
}

// AddHost returns the number of a new host.
func (l *Log) AddHost(name string) int32 {
	l.hosts = append(l.hosts, name)
	return int32(len(l.hosts) - 1)
}

// Record adds e.
func (l *Log) Record(e *Event) {
	l.digest = e.fold(l.digest)
	if l.History != nil {
		l.History.add(e)
	}
	if e.Kind == Step {
		return
	}
	i := l.count % recentEvents
	l.recent[i] = *e
	if e.File != nil {
		l.files[i], l.recent[i].File = *e.File, &l.files[i]
	}
	l.count++
	if l.TaskName != nil {
		l.tasks[i] = l.TaskName(e.host())
	}
	if l.tracing {
		l.writeEvent(&l.recent[i])
	}
}

func (l *Log) writeEvent(e *Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text != nil {
		l.writeText(l.line(e))
	}
	if l.chrome != nil {
		l.chrome.add(e, l.describe(e), l.hosts)
	}
}

func (l *Log) writeText(line string) {
	if _, err := io.WriteString(l.text, line+"\n"); err != nil {
		l.text, l.err = nil, errors.Join(l.err, err)
	}
}

// Digest returns a hash of the events so far.
func (l *Log) Digest() uint64 { return l.digest }

// Recent returns the last events, a line each.
func (l *Log) Recent() string { return l.formatRecent(false) }

// Report returns, under headings, the last things that crashes lost, the last log
// lines, and the last events with the name of the task that caused each.
func (l *Log) Report() string {
	return Section("What crashes did to the disks:", l.formatLosses()) +
		l.Hazards() +
		Section("Each host's last log lines:", l.formatLogLines()) +
		Section("The last events:", l.formatRecent(true))
}

func (l *Log) formatRecent(withTasks bool) string {
	var b strings.Builder
	for i := l.count - min(l.count, recentEvents); i < l.count; i++ {
		b.WriteString(l.line(&l.recent[i%recentEvents]))
		if task := l.tasks[i%recentEvents]; withTasks && task != "" {
			b.WriteString("  [task " + Quote(task) + "]")
		}
		b.WriteByte('\n')
	}
	return b.String()
}

// SetText has each later event written to out as a line. A nil out stops that.
func (l *Log) SetText(out io.Writer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = out
	l.tracing = l.text != nil || l.chrome != nil
}

// SetChrome ends any Chrome trace, and begins one on out unless that is nil.
func (l *Log) SetChrome(out io.Writer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.chrome != nil {
		l.chrome, l.err = nil, errors.Join(l.err, l.chrome.end(l.hosts))
	}
	if out != nil {
		l.chrome = beginChrome(out)
	}
	l.tracing = l.text != nil || l.chrome != nil
}

// Close ends the traces, and returns the errors in writing them.
func (l *Log) Close() error {
	l.SetText(nil)
	l.SetChrome(nil)
	return l.err
}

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

// formatLogLines returns the last lines that each source has printed, source by source.
func (l *Log) formatLogLines() string {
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

// recentLosses is how many of the things that crashes lost a Log remembers.
const recentLosses = 16

// A loss is a change that a crash made to a disk. It is not an Event, and is left out of the digest.
type loss struct {
	at         time.Duration
	host       int32
	path, what string
}

// RecordLoss notes that a crash changed path on a host's disk. The text what follows the path in a sentence.
func (l *Log) RecordLoss(at time.Duration, host int32, path, what string) {
	if len(l.losses) == recentLosses {
		l.losses = slices.Delete(l.losses, 0, 1)
	}
	l.losses = append(l.losses, loss{at, host, path, what})
}

// formatLosses returns the last things that crashes lost, a line each.
func (l *Log) formatLosses() string {
	var b strings.Builder
	for _, lost := range l.losses {
		b.WriteString(formatLine(lost.at, l.hosts[lost.host], Quote(lost.path)+" "+lost.what) + "\n")
	}
	return b.String()
}

// maxHistory bounds the events that a History keeps. Only the digest covers later ones.
const maxHistory = 1 << 20

// A History holds a run's events, for comparison with another run.
type History struct{ events []Event }

func (h *History) add(e *Event) {
	if len(h.events) < maxHistory {
		kept := *e
		if e.File != nil {
			kept.File = new(*e.File)
		}
		h.events = append(h.events, kept)
	}
}

// equal compares what two events add to a digest, which is all that they say.
func (e *Event) equal(other *Event) bool { return e.fold(0) == other.fold(0) }

// Difference describes the first event in which two logs differ, or returns "" if
// there is none. Both must have a History.
func Difference(first, second *Log) string {
	if first.digest == second.digest {
		return ""
	}
	a, b, i := first.History.events, second.History.events, 0
	for i < len(a) && i < len(b) && a[i].equal(&b[i]) {
		i++
	}
	if i == maxHistory {
		return fmt.Sprintf("the runs differ after the first %d events, and no more are kept", maxHistory)
	}
	return fmt.Sprintf("event %d is the first that differs:\n first run: %s\nsecond run: %s", i+1, first.lineAt(i), second.lineAt(i))
}

func (l *Log) lineAt(i int) string {
	if i == len(l.History.events) {
		return "(it had ended)"
	}
	return l.line(&l.History.events[i])
}
