package trace

import "fmt"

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
