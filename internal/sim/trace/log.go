package trace

import (
	"errors"
	"io"
	"strings"
)

// recentEvents is how many events a Log remembers.
const recentEvents = 32

// A Log takes a world's events. Its zero value is ready to use.
type Log struct {
	// History, if it is not nil, gets every event.
	History *History

	hosts  []string
	digest uint64
	recent [recentEvents]Event
	count  uint64 // of the events that have passed through recent
	text   io.Writer
	chrome *chromeTrace
	err    error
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
	l.recent[l.count%recentEvents] = *e
	l.count++
	if l.text != nil {
		if _, err := io.WriteString(l.text, l.Line(*e)+"\n"); err != nil {
			l.text, l.err = nil, errors.Join(l.err, err)
		}
	}
	if l.chrome != nil {
		l.chrome.add(*e, l.describe(*e), l.hosts)
	}
}

// Digest returns a hash of the events so far.
func (l *Log) Digest() uint64 { return l.digest }

// Recent returns the last events, a line each.
func (l *Log) Recent() string {
	var b strings.Builder
	for i := l.count - min(l.count, recentEvents); i < l.count; i++ {
		b.WriteString(l.Line(l.recent[i%recentEvents]) + "\n")
	}
	return b.String()
}

// SetText has each later event written to out as a line. A nil out stops that.
func (l *Log) SetText(out io.Writer) { l.text = out }

// SetChrome ends any Chrome trace, and begins one on out unless that is nil.
func (l *Log) SetChrome(out io.Writer) {
	if l.chrome != nil {
		l.chrome, l.err = nil, errors.Join(l.err, l.chrome.end(l.hosts))
	}
	if out != nil {
		l.chrome = beginChrome(out)
	}
}

// Close ends the traces, and returns the errors in writing them.
func (l *Log) Close() error {
	l.SetText(nil)
	l.SetChrome(nil)
	return l.err
}
