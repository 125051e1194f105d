package loop_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/harness"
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

// eventually waits in real time until ok returns true.
func eventually(t *testing.T, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(hangLimit); !ok(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Error("the condition never held")
			return
		}
	}
}

// A capturedLog holds the records of the default logger.
type capturedLog struct {
	mu      sync.Mutex
	records []string
}

func captureLog(t *testing.T) *capturedLog {
	c, old := new(capturedLog), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(c, nil)))
	t.Cleanup(func() { slog.SetDefault(old) })
	return c
}

func (c *capturedLog) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records = append(c.records, string(p))
	return len(p), nil
}

// count returns how many records contain part.
func (c *capturedLog) count(part string) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, record := range c.records {
		if strings.Contains(record, part) {
			n++
		}
	}
	return n
}

func doNothing() {}

const (
	longestDuration = time.Duration(math.MaxInt64)
	waitBudget      = 128
)

var (
	errDiskFull = errors.New("disk full")
	errNoRoute  = errors.New("no route")
)

var inTask = harness.InTask

// inCancelledScope runs test in a scope that is cancelled already.
func inCancelledScope(t *testing.T, task *loop.Task, test func()) {
	t.Helper()
	testutil.Check(t, task.Group(func(g *loop.Group) error {
		g.Cancel()
		test()
		return nil
	}))
}

func wantVirtualTime(t *testing.T, l *loop.Loop, want time.Duration) {
	t.Helper()
	testutil.Equal(t, l.Clock().Elapsed(), want)
}

func wantNoTimer(t *testing.T, l *loop.Loop) {
	t.Helper()
	if d, ok := l.NextTimeout(); ok {
		t.Errorf("a timer is pending, due in %v", d)
	}
}

func wantPanicError(t *testing.T, err error, value any) {
	t.Helper()
	if p, ok := errors.AsType[*loop.PanicError](err); !ok || p.Value != value {
		t.Errorf("got error %v, want a panic with %v", err, value)
	}
}

// sleepThen returns a task that sleeps for d and returns err, unless it is cancelled first.
func sleepThen(d time.Duration, err error) func(*loop.Task) error {
	return func(task *loop.Task) error {
		if cancelled := task.Sleep(d); cancelled != nil {
			return cancelled
		}
		return err
	}
}

// lingerThen returns a task that waits to be cancelled, takes d to clean up, and returns err.
func lingerThen(d time.Duration, err error) func(*loop.Task) error {
	return func(task *loop.Task) error {
		_ = task.Park()
		return task.Shield(func() error { return sleepThen(d, err)(task) })
	}
}

// reportedTo returns an option that appends what the error handler gets to errs.
func reportedTo(errs *[]error) loop.Option {
	return loop.WithErrorHandler(func(err error) { *errs = append(*errs, err) })
}

// spendBudget makes n waits that return at once.
func spendBudget(t *testing.T, task *loop.Task, n int) {
	t.Helper()
	for range n {
		testutil.Check(t, task.Checkpoint())
	}
}

// everyWait returns one call of each kind that waits. Unless it is cancelled, each ends by itself.
func everyWait(task *loop.Task) map[string]func() error {
	l := task.Loop()
	done, settle := loop.NewPromise[int](l)
	settle(1, nil)
	return map[string]func() error{
		"Sleep":      func() error { return task.Sleep(0) },
		"SleepUntil": func() error { return task.SleepUntil(l.Now()) },
		"Yield":      task.Yield,
		"Settle":     task.Settle,
		"Checkpoint": task.Checkpoint,
		"Park": func() error {
			l.CallSoon(task.Waker().Wake)
			return task.Park()
		},
		"Await":  func() error { return testutil.Second(done.Await(task)) },
		"Select": func() error { return testutil.Second(task.Select(done)) },
		"Alarm":  func() error { return l.After(0).Wait(task) },
		"Tick":   func() error { return testutil.Second(l.Interval(time.Second).Tick(task)) },
		"Group":  func() error { return task.Group(func(*loop.Group) error { return nil }) },
	}
}
