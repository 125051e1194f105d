package testutil

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Check ends the test if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("unexpected error: %v", err)
	}
}

// Must returns v, and panics if err is not nil.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Second returns the error of a call with two results.
func Second[T any](_ T, err error) error { return err }

// Equal fails the test unless got is want.
func Equal[T comparable](tb testing.TB, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("got %v, want %v", got, want)
	}
}

// ErrorIs fails the test unless err matches target.
func ErrorIs(tb testing.TB, err, target error) {
	tb.Helper()
	if !errors.Is(err, target) {
		tb.Errorf("got error %v, want %v", err, target)
	}
}

// Contains fails the test unless text, as fmt prints it, holds every part.
func Contains(tb testing.TB, text any, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			tb.Errorf("missing %q in:\n%v", part, text)
		}
	}
}

// Panics fails the test unless fn panics with a message that holds part.
func Panics(tb testing.TB, part string, fn func()) {
	tb.Helper()
	defer func() {
		tb.Helper()
		Contains(tb, recover(), part)
	}()
	fn()
}

// Events is a record of what happened, to be compared whole.
type Events []string

// Add records an event.
func (e *Events) Add(format string, args ...any) { *e = append(*e, fmt.Sprintf(format, args...)) }

// Func returns a function that records event.
func (e *Events) Func(event string) func() { return func() { *e = append(*e, event) } }

// Want fails the test unless exactly these events were recorded, and then forgets them.
func (e *Events) Want(tb testing.TB, want ...string) {
	tb.Helper()
	if !slices.Equal(*e, want) {
		tb.Errorf("events:\n got %q\nwant %q", []string(*e), want)
	}
	*e = nil
}

// LiveHeap returns the bytes that survive a collection.
func LiveHeap() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// UnpooledHeap is LiveHeap without what is in a sync.Pool, which survives one collection.
func UnpooledHeap() int64 {
	runtime.GC()
	return LiveHeap()
}
