package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// bulkOf returns a value of that size, in the protocol.
func bulkOf(size int) string { return fmt.Sprintf("$%d|%s|", size, strings.Repeat("v", size)) }

func TestClientThatHoldsMostIsDroppedWhenTheTotalIsTooMuch(t *testing.T) {
	const room = 100 << 10
	manyKeys := ""
	for i := range 300 {
		manyKeys += fmt.Sprint(" ", i)
	}
	for name, c := range map[string]struct{ requests, replies string }{
		"unfinished request": {"*1|$99999|" + strings.Repeat("x", 60_000), ""},
		"behind a BLPOP":     {"BLPOP l 0|" + strings.Repeat("PING|", 10_000), ""},
		"keys of a BLPOP":    {"BLPOP" + manyKeys + " 0|", ""},
		"transaction":        {"MULTI|*2|$4|ECHO|" + bulkOf(60_000), "+OK|+QUEUED|"},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(f fixture) {
				f.held = maxHeld - room
				large, small := f.dial(), f.dial()
				large.ask(c.requests, c.replies)
				large.expectNothing()
				small.send("*2|$3|GET|$40000|" + strings.Repeat("k", 40_000))
				large.expect("-ERR max memory for all clients reached, and this one held most|")
				large.expectEOF()
				small.ask("|", "$-1|")
				testutil.Equal(t, f.held, maxHeld-room)
				testutil.Equal(t, len(f.waiting), 0)
			})
		})
	}
}
