package main

import (
	"fmt"
	"io"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// A timeline prints who did what, and when. Virtual time begins at midnight.
type timeline struct{ out io.Writer }

func (tl timeline) say(t *loop.Task, who, format string, args ...any) {
	tl.sayAt(t.Loop().Now(), who, format, args...)
}

func (tl timeline) sayAt(when time.Time, who, format string, args ...any) {
	fmt.Fprintf(tl.out, "%s  %-7s %s\n", when.Format("15:04:05.000"), who, fmt.Sprintf(format, args...))
}
