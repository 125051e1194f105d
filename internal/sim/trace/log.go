package trace

import (
	"errors"
	"io"
	"strings"
	"sync"
)

// recentEvents is how many events a Log remembers.
const recentEvents = 32

// A Log takes a world's events. Its zero value is ready to use. Its methods
// belong to the world's goroutine unless they say otherwise.
type Log struct {
	// History, if it is not nil, gets every event.
	History *History
	// TaskName, if it is not nil, returns the name of the task that is running on a
	// host, or "". Only RecentWithTasks shows the names.
	TaskName func(host int32) string

	hosts   []string
	digest  uint64
	recent  [recentEvents]Event
	files   [recentEvents]FileCall // what recent points to
	tasks   [recentEvents]string   // the names for recent
	count   uint64                 // of the events that have passed through recent
	losses  []loss                 // the last ones, oldest first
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
	if l.recent[i] = *e; e.File != nil {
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

// RecentWithTasks is Recent, with the name of the task that caused each event.
func (l *Log) RecentWithTasks() string { return l.formatRecent(true) }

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
