package main

import (
	"fmt"
	"io"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// A timeline prints who did what, at which virtual time.
type timeline struct{ out io.Writer }

func (tl timeline) say(t *loop.Task, who, format string, args ...any) {
	at := time.Time{}.Add(t.Loop().Clock().Elapsed()).Format("15:04:05.000")
	fmt.Fprintf(tl.out, "%s  %-7s %s\n", at, who, fmt.Sprintf(format, args...))
}

// compare ends the timeline with how long it took.
func (tl timeline) compare(virtual, actual time.Duration) {
	fmt.Fprintf(tl.out, "\n%v of virtual time took %v of real time.\n", virtual.Round(time.Second), actual.Round(100*time.Microsecond))
}
