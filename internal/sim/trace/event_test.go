package trace

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// A replay is judged by its digest, so two events that differ must not have the same one.
func TestEventsThatDifferInOneOrTwoFieldsHaveDifferentDigests(t *testing.T) {
	text := func(n int) string { return strings.Repeat("a", n/2) + string(rune('a'+n%2)) }
	fields := []func(e *Event, n int){
		func(e *Event, n int) { e.At = time.Duration(n) },
		func(e *Event, n int) { e.Size = int64(n) },
		func(e *Event, n int) { e.ID = uint64(n) },
		func(e *Event, n int) { e.Sum = uint32(n) },
		func(e *Event, n int) { e.Text = text(n) },
		func(e *Event, n int) { e.From = int32(n) },
		func(e *Event, n int) { e.To = int32(n) },
		func(e *Event, n int) { e.FromPort = uint16(n) },
		func(e *Event, n int) { e.ToPort = uint16(n) },
		func(e *Event, n int) { e.Kind = Kind(n) },
		func(e *Event, n int) { e.Message = Message(n) },
		func(e *Event, n int) { e.Cause = Cause(n) },
		func(e *Event, n int) { e.File.Op = text(n) },
		func(e *Event, n int) { e.File.Path = text(n) },
		func(e *Event, n int) { e.File.NewPath = text(n) },
		func(e *Event, n int) { e.File.Offset = int64(n) },
		func(e *Event, n int) { e.File.Size = int64(n) },
		func(e *Event, n int) { e.File.Err = errors.New(text(n)) },
	}
	type change struct{ field, value int }
	var changes []change
	for field := range fields {
		for value := 1; value < 36; value++ {
			changes = append(changes, change{field, value})
		}
	}
	seen := map[uint64][]change{(&Event{File: new(FileCall)}).fold(0): nil}
	try := func(made ...change) {
		e := Event{File: new(FileCall)}
		for _, c := range made {
			fields[c.field](&e, c.value)
		}
		if other, ok := seen[e.fold(0)]; ok {
			t.Fatalf("the changes %v and %v give one digest", made, other)
		}
		seen[e.fold(0)] = made
	}
	for _, first := range changes {
		try(first)
		for _, second := range changes {
			if first.field < second.field {
				try(first, second)
			}
		}
	}
}

// Difference compares the events of two histories by fold, so that must be what RecordStep adds.
func TestAStepAddsToTheDigestAsItsEventDoes(t *testing.T) {
	l := Log{History: new(History)}
	l.RecordStep(time.Hour, 3)
	testutil.Equal(t, l.Digest(), l.History.events[0].fold(0))
}
