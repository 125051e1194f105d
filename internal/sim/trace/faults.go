package trace

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// What went wrong at a fault may show only much later, when the last events say nothing
// of it. So a Log can also keep what happened just before and after each fault, and its end.

const (
	eventsBefore, eventsAfter = 8, 16
	linesBefore, linesAfter   = 4, 6 // of each source

	// A Log keeps the first maxWindows windows. Apart from those that are asked for, a report shows the last otherWindows.
	maxWindows   = 4096
	otherWindows = 8
)

// A window is the surroundings of an instant at which faults began or ended.
type window struct {
	at       time.Duration
	from, to uint64            // the numbers of its events; to is excluded
	printed  map[string]uint64 // how many lines each source had printed by then
}

// surroundings holds windows, and the text of what is in them.
type surroundings struct {
	windows []window
	events  map[uint64]string            // by number
	lines   map[string]map[uint64]string // by source and number
}

// KeepSurroundings has the Log keep the events and log lines around each later fault, for Report.
// It makes Record slower.
func (l *Log) KeepSurroundings() {
	l.around = &surroundings{events: map[uint64]string{}, lines: map[string]map[uint64]string{}}
}

// LacksSurroundings reports whether Report would say more after KeepSurroundings.
func (l *Log) LacksSurroundings() bool { return l.hadFault && l.around == nil }

// beginsOrEndsFault counts a host's return, but not what a fault does to each message.
func (e *Event) beginsOrEndsFault() bool {
	return e.Kind < Send && e.isFault() || e.Kind == Stop || e.Kind == Resume || e.Kind == Boot && e.At > 0
}

// keepEvent follows the recording of e.
func (l *Log) keepEvent(e *Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, number := l.around, l.count-1
	if e.beginsOrEndsFault() && len(s.windows) < maxWindows {
		if len(s.windows) == 0 || s.last().at != e.At {
			l.openWindow(e.At, number)
		}
		s.last().to = number + 1 + eventsAfter
	}
	if len(s.windows) > 0 && number < s.last().to {
		s.events[number] = l.recentLine(number, true)
	}
}

func (s *surroundings) last() *window { return &s.windows[len(s.windows)-1] }

// openWindow begins a window at the event with the given number.
func (l *Log) openWindow(at time.Duration, number uint64) {
	s, w := l.around, window{at: at, from: number - min(number, eventsBefore), printed: map[string]uint64{}}
	for i := w.from; i < number; i++ {
		s.events[i] = l.recentLine(i, true)
	}
	for source, lines := range l.logLines {
		w.printed[source] = lines[len(lines)-1].number + 1
		for _, line := range lines[max(len(lines)-linesBefore, 0):] {
			s.putLine(source, line)
		}
	}
	s.windows = append(s.windows, w)
}

// keepLine follows the printing of a line.
func (s *surroundings) keepLine(source string, line logLine) {
	if len(s.windows) > 0 && line.number < s.last().printed[source]+linesAfter {
		s.putLine(source, line)
	}
}

func (s *surroundings) putLine(source string, line logLine) {
	if s.lines[source] == nil {
		s.lines[source] = map[uint64]string{}
	}
	s.lines[source][line.number] = line.format(source)
}

// formatSurroundings returns the windows at the given instants and the last few others,
// without the events and lines that are among the last ones.
func (l *Log) formatSurroundings(instants []time.Duration) (events, lines string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.around == nil {
		return "", ""
	}
	var shown []window
	others := 0
	for _, w := range slices.Backward(l.around.windows) {
		if slices.Contains(instants, w.at) {
			shown = append(shown, w)
		} else if others < otherWindows {
			shown, others = append(shown, w), others+1
		}
	}
	events = formatKept(l.around.events, l.firstRecent(), func(number uint64) bool {
		return slices.ContainsFunc(shown, func(w window) bool { return w.from <= number && number < w.to })
	})
	for _, source := range slices.Sorted(maps.Keys(l.around.lines)) {
		lines += formatKept(l.around.lines[source], l.logLines[source][0].number, func(number uint64) bool {
			return slices.ContainsFunc(shown, func(w window) bool {
				return w.printed[source] <= number+linesBefore && number < w.printed[source]+linesAfter
			})
		})
	}
	return events, lines
}

// formatKept returns, in order, the wanted lines whose numbers are below end. It marks the gaps between them.
func formatKept(lines map[uint64]string, end uint64, wanted func(number uint64) bool) string {
	var b strings.Builder
	var next uint64
	for _, number := range slices.Sorted(maps.Keys(lines)) {
		if number < end && wanted(number) {
			if b.Len() > 0 && number != next {
				b.WriteString("...\n")
			}
			b.WriteString(lines[number])
			next = number + 1
		}
	}
	return b.String()
}
