package trace

import (
	"slices"
	"strings"
	"time"
)

// Advice explains a hazard of real systems that a world has just reproduced, and says how a
// daemon survives it. Each is a constant, and the rest of a sentence that begins with its subject.
type Advice string

// A hazard is the last occasion for one piece of Advice. It is not an Event, and is left out of the digest.
type hazard struct {
	at      time.Duration
	host    int32
	subject string
	advice  Advice
}

// Advise notes that a host has met a hazard. The subject is a path, or another host's name.
func (l *Log) Advise(at time.Duration, host int32, subject string, advice Advice) {
	l.hazards = slices.DeleteFunc(l.hazards, func(h hazard) bool { return h.advice == advice })
	l.hazards = append(l.hazards, hazard{at, host, subject, advice})
}

// Hazards returns, under a heading, the last hazard of each kind with its advice.
func (l *Log) Hazards() string {
	var b strings.Builder
	for _, h := range l.hazards {
		b.WriteString(formatLine(h.at, l.hosts[h.host], Quote(h.subject)+" "+string(h.advice)) + "\n")
	}
	return Section("Hazards that the run met, and their cures:", b.String())
}
