package trace

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Line returns e for people to read.
func (l *Log) Line(e Event) string {
	return fmt.Sprintf("%d.%09ds  %-8s  %s", e.At/time.Second, e.At%time.Second, l.name(e.host()), l.describe(e))
}

func (l *Log) describe(e Event) string {
	switch {
	case e.Kind == Stall:
		return fmt.Sprintf("stall for %v", time.Duration(e.Size))
	case e.Kind == Partition || e.Kind == Heal:
		return fmt.Sprintf("%v %s -> %s", e.Kind, l.name(e.From), l.name(e.To))
	case e.Kind < Send:
		return e.Kind.String()
	}
	text := fmt.Sprintf("%v #%d %v %s:%d -> %s:%d", e.Kind, e.ID, e.Message, l.name(e.From), e.FromPort, l.name(e.To), e.ToPort)
	if e.Message.Plain() {
		text += fmt.Sprintf(", %d B, crc %08x", e.Size, e.Sum)
	}
	if e.Cause != NoCause {
		text += ": " + e.Cause.String()
	}
	return text
}

// name quotes a host's name unless it is a plain word.
func (l *Log) name(host int32) string {
	name := l.hosts[host]
	if quoted := strconv.Quote(name); len(quoted) != len(name)+2 || strings.ContainsAny(name, " :") {
		return quoted
	}
	return name
}
