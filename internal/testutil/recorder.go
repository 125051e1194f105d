package testutil

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Failures runs test with a testing.TB whose failures it returns instead of reporting them.
func Failures(tb testing.TB, test func(testing.TB)) string {
	r := &recorder{TB: tb}
	OnGoroutine(func() { test(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		OnGoroutine(cleanup)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

// OnGoroutine runs fn on a goroutine of its own, and reports whether it returned rather than called Goexit.
func OnGoroutine(fn func()) (returned bool) {
	var wg sync.WaitGroup
	wg.Go(func() {
		fn()
		returned = true
	})
	wg.Wait()
	return returned
}

type recorder struct {
	testing.TB
	cleanups []func()
	mu       sync.Mutex
	text     strings.Builder
}

func (r *recorder) Cleanup(fn func()) { r.cleanups = append(r.cleanups, fn) }
func (r *recorder) FailNow()          { runtime.Goexit() }

func (r *recorder) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(&r.text, format+"\n", args...)
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	r.FailNow()
}
