package trace

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Timestamp formats a world's time as traces show it.
func Timestamp(at time.Duration) string {
	return fmt.Sprintf("%d.%09ds", at/time.Second, at%time.Second)
}

// Quote quotes a name from the user unless it is a plain word, so that it cannot be taken for anything else.
func Quote(name string) string {
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 || strings.ContainsAny(name, " :") {
		return quoted
	}
	return name
}

// escape replaces the control characters in text, so that it stays on one line.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func formatLine(at time.Duration, source, text string) string {
	return fmt.Sprintf("%s  %-8s  %s", Timestamp(at), Quote(source), text)
}

// line returns e as a line of the text trace.
func (l *Log) line(e *Event) string { return formatLine(e.At, e.source(l.hosts), l.describe(e)) }

func (l *Log) describe(e *Event) string {
	from, to := Quote(l.hosts[e.From]), Quote(l.hosts[e.To])
	switch {
	case e.Kind == File:
		return e.File.String()
	case e.Kind == Fault:
		return e.Text
	case e.Kind == Stall:
		return fmt.Sprintf("stall for %v", time.Duration(e.Size))
	case e.Kind == Partition || e.Kind == Heal:
		return fmt.Sprintf("%v %s -> %s", e.Kind, from, to)
	case e.Kind == ResetConns:
		return fmt.Sprintf("%v %s <-> %s", e.Kind, from, to)
	case e.Kind < Send:
		return e.Kind.String()
	}
	text := fmt.Sprintf("%v #%d %v %s:%d -> %s:%d", e.Kind, e.ID, e.Message, from, e.FromPort, to, e.ToPort)
	if e.Message.Plain() {
		text += fmt.Sprintf(", %d B, crc %08x", e.Size, e.Sum)
	}
	if e.Cause != NoCause {
		text += ": " + e.Cause.String()
	}
	return text
}

// Section returns lines under a heading, or "" if there are none.
func Section(heading, lines string) string {
	if lines == "" {
		return ""
	}
	return heading + "\n" + lines
}
