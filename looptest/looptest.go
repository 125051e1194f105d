package looptest

import (
	"context"
	"runtime"
	"testing"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

// defaultSeed seeds Loop.Rand, unless a test gives loop.WithSeed.
const defaultSeed = 1

// Run runs main on a new loop, with an autojump clock and a fixed seed unless
// opts give others, and closes the loop.
//
// It ends the test on an error, a panic, a deadlock or a stall. That includes a panic
// in a connection's handler or callback, unless loopnet.WithErrorHandler takes it.
// Callbacks and tasks may call tb.Fatal and tb.Skip.
func Run(tb testing.TB, main func(*loop.Task) error, opts ...loop.Option) {
	tb.Helper()
	l := open(tb, opts)
	w := watch(tb, l)
	defer w.stop()
	defer adviseOnGrace(tb, l)

	r := start(tb, l, main)
	select {
	case <-r.done:
	case <-w.unstoppable:
		tb.FailNow()
	}
	r.report(tb)
}

// A run is a main task and the closing of its loop. It has a goroutine of its
// own, so that the test can fail even if the loop never comes back.
type run struct {
	done             chan struct{}
	returned         bool
	runErr, closeErr error
}

func start(tb testing.TB, l *loop.Loop, main func(*loop.Task) error) *run {
	r := &run{done: make(chan struct{})}
	go func() {
		defer close(r.done)
		defer func() { r.closeErr = l.Close() }()
		r.runErr = l.RunTask(context.WithoutCancel(tb.Context()), main)
		r.returned = true
	}()
	return r
}

// report ends the test unless the run, which must be done, succeeded.
func (r *run) report(tb testing.TB) {
	tb.Helper()
	if r.closeErr != nil {
		tb.Errorf("looptest: %v", r.closeErr)
	}
	switch {
	case !r.returned: // tb.Fatal or tb.Skip, which meant to end this goroutine
		runtime.Goexit()
	case r.runErr != nil:
		tb.Fatalf("looptest: %v", r.runErr)
	case r.closeErr != nil:
		tb.FailNow()
	}
}

// New returns the loop that Run would use, for a test that drives it itself. It
// is closed when the test ends. A stall, or a panic that a connection would only
// log, fails the test and stops the loop.
func New(tb testing.TB, opts ...loop.Option) *loop.Loop {
	tb.Helper()
	l := open(tb, opts)
	w := watch(tb, l)
	tb.Cleanup(func() {
		defer w.stop()
		if err := l.Close(); err != nil {
			tb.Errorf("looptest: %v", err)
		}
		adviseOnGrace(tb, l)
	})
	return l
}

func open(tb testing.TB, opts []loop.Option) *loop.Loop {
	tb.Helper()
	var l *loop.Loop
	underTest := func(c *env.Config) {
		c.Clock, c.Grace = loop.NewFakeClock(loop.Autojump()), new(env.GraceMeter)
		c.UnhandledPanic = func(err error) {
			tb.Errorf("looptest: %v", err)
			l.Stop()
		}
	}
	l, err := loop.New(append([]loop.Option{underTest, loop.WithSeed(defaultSeed)}, opts...)...)
	if err != nil {
		tb.Fatalf("looptest: %v", err)
	}
	return l
}
