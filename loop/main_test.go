package loop_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// hangLimit is real time that a passing test never waits for.
const hangLimit = 20 * time.Second

// A rig is a loop that a test drives, with a record of what happened on it.
type rig struct {
	*loop.Loop
	t   *testing.T
	log testutil.Events
}

// newRig returns a loop, on real time unless opts give a clock, that is closed when the test ends.
func newRig(t *testing.T, opts ...loop.Option) *rig {
	t.Helper()
	l, err := loop.New(opts...)
	testutil.Check(t, err)
	t.Cleanup(func() { testutil.Check(t, l.Close()) })
	return &rig{Loop: l, t: t}
}

func fakeRig(t *testing.T, opts ...loop.ClockOption) *rig {
	t.Helper()
	return newRig(t, loop.WithClock(loop.NewFakeClock(opts...)))
}

// stamp returns a callback that records name and the fake clock's reading.
func (r *rig) stamp(name string) func() {
	return func() { r.log.Add("%s@%v", name, r.Clock().Elapsed()) }
}

// once runs a turn, in which exactly these events must happen.
func (r *rig) once(want ...string) {
	r.t.Helper()
	testutil.Check(r.t, r.RunOnce())
	r.log.Want(r.t, want...)
}

// span runs for d, in which exactly these events must happen.
func (r *rig) span(d time.Duration, want ...string) {
	r.t.Helper()
	testutil.Check(r.t, r.RunFor(d))
	r.log.Want(r.t, want...)
}

// untilStop runs until Stop, by when exactly these events must have happened.
func (r *rig) untilStop(want ...string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), hangLimit)
	defer cancel()
	testutil.Check(r.t, r.Run(ctx))
	r.log.Want(r.t, want...)
}

func (r *rig) task(main func(*loop.Task) error) {
	r.t.Helper()
	testutil.Check(r.t, r.RunTask(r.t.Context(), main))
}

// background runs the loop on another goroutine until the test ends, and returns after its first turn has begun.
func (r *rig) background() {
	started, done := make(chan struct{}), make(chan error)
	r.post(func() { close(started) })
	go func() { done <- r.Run(context.Background()) }()
	<-started
	r.t.Cleanup(func() {
		r.Stop()
		testutil.Check(r.t, <-done)
	})
}

// later calls fn on another goroutine, after enough real time for the loop to fall asleep.
func (r *rig) later(fn func()) {
	var wg sync.WaitGroup
	wg.Go(func() {
		time.Sleep(15 * time.Millisecond)
		fn()
	})
	r.t.Cleanup(wg.Wait)
}

func (r *rig) post(fn func()) { testutil.ErrorIs(r.t, r.Post(fn), nil) }

// socket watches a new socket for reading. Each call of send makes it readable, and fn is called after a read.
func (r *rig) socket(fn func()) (w *loop.Watch, send func()) {
	fd, peer := testutil.SocketPair(r.t)
	w, err := r.Watch(fd, poller.Read, func(poller.Interest) {
		testutil.Must(unix.Read(fd, make([]byte, 1)))
		fn()
	})
	testutil.Check(r.t, err)
	r.t.Cleanup(func() { testutil.Check(r.t, w.Close()) })
	return w, func() { testutil.Must(unix.Write(peer, []byte{1})) }
}

func (r *rig) dump() string {
	var b strings.Builder
	r.Dump(&b)
	return b.String()
}

func (r *rig) wantElapsed(want time.Duration) {
	r.t.Helper()
	testutil.Equal(r.t, r.Clock().Elapsed(), want)
}

// takesAtLeast fails the test unless fn takes between least and hangLimit of real time.
func takesAtLeast(t *testing.T, least time.Duration, fn func()) {
	t.Helper()
	start := time.Now()
	fn()
	if took := time.Since(start); took < least || took > hangLimit {
		t.Errorf("took %v, want between %v and %v", took, least, hangLimit)
	}
}

func doNothing() {}
