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

	loop     string // see SetLoop
	loopHost int32

	traced   bool // a trace has been set at some time
	hadFault bool
	around   *surroundings // nil until KeepSurroundings; mu guards its contents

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

// SetLoop says that the events of a host are from now on those of one of its pool's loops, or with no name its own again.
func (l *Log) SetLoop(host int32, name string) { l.loopHost, l.loop = host, name }

// RecordStep adds an event of the kind Step.
func (l *Log) RecordStep(at time.Duration, host int32) {
	l.digest = foldStep(l.digest, at, host)
	if l.History != nil {
		l.History.add(&Event{At: at, Kind: Step, From: host, To: host})
	}
}

// New returns an event, of any kind but Step, for the caller to complete and pass to Record before
// it asks for another. It is already in its place among the recent ones, so nothing is copied.
func (l *Log) New(at time.Duration, kind Kind, from, to int32) *Event {
	e := &l.recent[l.count%recentEvents]
	*e = Event{}
	e.At, e.Kind, e.From, e.To = at, kind, from, to
	return e
}

// NewFileCall is New for the kind File. The caller must set all the fields of the event's File.
func (l *Log) NewFileCall(at time.Duration, host int32) *Event {
	e := l.New(at, File, host, host)
	e.File = &l.files[l.count%recentEvents]
	return e
}

// Record adds the event that New returned.
func (l *Log) Record(e *Event) {
	if l.loop != "" && e.Loop == "" && e.host() == l.loopHost {
		e.Loop = l.loop
	}
	l.digest = e.fold(l.digest)
	if l.History != nil {
		l.History.add(e)
	}
	if l.TaskName != nil {
		l.tasks[l.count%recentEvents] = l.TaskName(e.host())
	}
	l.count++
	l.hadFault = l.hadFault || e.beginsOrEndsFault()
	if l.around != nil {
		l.keepEvent(e)
	}
	if l.tracing {
		l.writeEvent(e)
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

// Report returns, under headings, the last things that crashes lost, the last log lines,
// and the last events with the name of the task that caused each. After KeepSurroundings it
// adds the lines and events around the faults at the given instants, and around the last other ones.
func (l *Log) Report(instants ...time.Duration) string {
	events, lines := l.formatSurroundings(instants)
	return Section("What crashes did to the disks:", l.formatLosses()) +
		l.Hazards() +
		Section("Each host's log lines around the faults:", lines) +
		Section("The events around the faults:", events) +
		Section("Each host's last log lines:", l.formatLogLines()) +
		Section("The last events:", l.formatRecent(true))
}

// firstRecent returns the number of the oldest event in recent.
func (l *Log) firstRecent() uint64 { return l.count - min(l.count, recentEvents) }

func (l *Log) formatRecent(withTasks bool) string {
	var b strings.Builder
	for i := l.firstRecent(); i < l.count; i++ {
		b.WriteString(l.recentLine(i, withTasks))
	}
	return b.String()
}

func (l *Log) recentLine(number uint64, withTask bool) string {
	line := l.line(&l.recent[number%recentEvents])
	if task := l.tasks[number%recentEvents]; withTask && task != "" {
		line += "  [task " + Quote(task) + "]"
	}
	return line + "\n"
}

// Traced reports whether a trace has ever been set.
func (l *Log) Traced() bool { return l.traced }

// SetText has each later event written to out as a line. A nil out stops that.
func (l *Log) SetText(out io.Writer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = out
	l.noteTraces()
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
	l.noteTraces()
}

func (l *Log) noteTraces() {
	l.tracing = l.text != nil || l.chrome != nil
	l.traced = l.traced || l.tracing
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
	number uint64 // among those of its source, from zero
	at     time.Duration
	text   string
}

func (line logLine) format(source string) string {
	return formatLine(line.at, source, line.text) + "\n"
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
	lines, line := l.logLines[source], logLine{at: at, text: text}
	if len(lines) > 0 {
		line.number = lines[len(lines)-1].number + 1
	}
	if len(lines) == recentLogLines {
		lines = slices.Delete(lines, 0, 1)
	}
	l.logLines[source] = append(lines, line)
	if l.around != nil {
		l.around.keepLine(source, line)
	}
}

// formatLogLines returns the last lines that each source has printed, source by source.
func (l *Log) formatLogLines() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var b strings.Builder
	for _, source := range slices.Sorted(maps.Keys(l.logLines)) {
		for _, line := range l.logLines[source] {
			b.WriteString(line.format(source))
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

// Past returns all of l that Difference needs. Unlike l, the result does not keep a world in memory.
func (l *Log) Past() *Log { return &Log{History: l.History, hosts: l.hosts, digest: l.digest} }

// equal compares what two events add to a digest, which is all that they say.
func (e *Event) equal(other *Event) bool { return e.fold(0) == other.fold(0) }

// Difference describes the first event in which two logs differ, or returns "" if
// there is none. Both must have a History. The text calls them by the given names.
func Difference(first, second *Log, firstName, secondName string) string {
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
	width := max(len(firstName), len(secondName))
	return fmt.Sprintf("event %d is the first that differs:\n%*s: %s\n%*s: %s",
		i+1, width, firstName, first.lineAt(i), width, secondName, second.lineAt(i))
}

func (l *Log) lineAt(i int) string {
	if i == len(l.History.events) {
		return "(it had ended)"
	}
	return l.line(&l.History.events[i])
}
