package trace

import (
	"slices"
	"strings"
	"time"
)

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

// RecentLosses returns the last things that crashes lost, a line each.
func (l *Log) RecentLosses() string {
	var b strings.Builder
	for _, lost := range l.losses {
		b.WriteString(formatLine(lost.at, l.hosts[lost.host], Quote(lost.path)+" "+lost.what) + "\n")
	}
	return b.String()
}
