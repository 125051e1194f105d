package main

import (
	"log/slog"
	"testing"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

var quiet = slog.New(slog.DiscardHandler)

func TestHoldExpires(t *testing.T) {
	clock := loop.NewFakeClock()
	l := looptest.New(t, loop.WithClock(clock))
	o := newOffice(l, quiet)
	holdAfter := func(d time.Duration, name string, want error) {
		clock.Advance(d)
		if err := l.RunFor(0); err != nil {
			t.Fatal(err)
		}
		if err := o.hold(7, name); err != want {
			t.Errorf("%s at %v: got %v, want %v", name, clock.Elapsed(), err, want)
		}
	}
	holdAfter(0, "alice", nil)
	holdAfter(holdTime-time.Nanosecond, "bob", errTaken)
	holdAfter(time.Nanosecond, "carol", nil)
}
