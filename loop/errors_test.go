package loop_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func panicWithEOF() { panic(io.EOF) }

func TestCallbackPanicIsReportedWithItsOwnStackAndTheTurnGoesOn(t *testing.T) {
	sources := map[string]func(*rig, func()){"Watch": func(r *rig, fn func()) {
		_, send := r.socket(fn)
		send()
	}}
	for name, queue := range requeuers {
		sources[name] = queue
	}
	for name, queue := range sources {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t)
			queue(r, panicWithEOF)
			queue(r, r.log.Func("next"))
			err := r.Run(t.Context())
			p, ok := errors.AsType[*loop.PanicError](err)
			if !ok {
				t.Fatalf("got %v, want a panic", err)
			}
			testutil.Equal[any](t, p.Value, io.EOF)
			testutil.Contains(t, string(p.Stack), "panicWithEOF")
			r.once("next")
		})
	}
}

func TestErrorHandlerGetsReportsAndTheLoopRunsOn(t *testing.T) {
	var got []error
	r := newRig(t, loop.WithErrorHandler(func(err error) { got = append(got, err) }))
	r.CallSoon(func() {
		r.Report(nil)
		r.Report(io.ErrShortWrite)
		r.CallSoon(func() { r.CallSoon(r.Stop) })
		panicWithEOF()
	})
	r.untilStop()
	if len(got) != 2 {
		t.Fatalf("the handler got %v", got)
	}
	testutil.Equal(t, got[0], io.ErrShortWrite)
	testutil.ErrorIs(t, got[1], io.EOF)
}

func TestFailingErrorHandlerEndsTheRun(t *testing.T) {
	var r *rig
	for _, fail := range []func(){panicWithEOF, func() { r.Report(io.EOF) }} {
		r = newRig(t, loop.WithErrorHandler(func(error) { fail() }))
		r.CallSoon(func() { r.Report(io.ErrShortWrite) })
		testutil.ErrorIs(t, r.Run(t.Context()), io.EOF)
	}
}

func TestUnhandledErrorsPastAHundredAreCounted(t *testing.T) {
	r := fakeRig(t)
	for i := range 150 {
		r.Report(fmt.Errorf("<%d>", i))
	}
	testutil.Contains(t, r.RunOnce(), "<0>", "<99>", "and 50 more")
	r.once()
}

func TestErrorsDuringMainsCleanUpAreBoundedToo(t *testing.T) {
	r := fakeRig(t, loop.Autojump())
	r.CallEvery(time.Second, loop.Burst, func() { r.Report(io.EOF) })
	err := r.RunTask(t.Context(), func(task *loop.Task) error {
		return task.Shield(func() error { return task.Sleep(1000 * time.Second) })
	})
	testutil.Equal(t, strings.Count(fmt.Sprint(err), "EOF"), 100)
	testutil.Contains(t, err, "and 900 more")
}

func TestLoopWithNoSocketSleepsThoughDescriptorsHaveRunOut(t *testing.T) {
	for _, r := range []*rig{newRig(t), fakeRig(t, loop.Autojump(), loop.Grace(time.Millisecond))} {
		var limit unix.Rlimit
		testutil.Check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
		testutil.Check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}))
		r.CallLater(10*time.Millisecond, r.log.Func("fired"))
		err := r.RunFor(20 * time.Millisecond)
		testutil.Check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
		testutil.Check(t, err)
		r.log.Want(t, "fired")
		if turns := r.Stats().Turns; turns > 5 {
			t.Errorf("two sleeps took %d turns", turns)
		}
		_, send := r.socket(r.log.Func("read"))
		send()
		r.once("read")
	}
}
