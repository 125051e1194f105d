package main

import (
	"fmt"
	"io"

	"github.com/tickloop/tickloop/loop"
)

// A timeline prints who did what, and when. Virtual time begins at midnight.
type timeline struct{ out io.Writer }

func (tl timeline) say(t *loop.Task, who, format string, args ...any) {
	fmt.Fprintf(tl.out, "%s  %-7s %s\n", t.Loop().Now().Format("15:04:05.000"), who, fmt.Sprintf(format, args...))
}
