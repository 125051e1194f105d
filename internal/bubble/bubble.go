// Package bubble runs a test in a testing/synctest bubble, for looptest and loopsim.
//
// It adds what real libraries need in order to run in one bubble after another.
// It also watches the bubble from outside, so that a test which would hang, or
// make package synctest panic, fails instead and shows the goroutines at fault.
package bubble

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/traceback"
)

const (
	// timeToExit is how much virtual time goroutines get to end after the test.
	timeToExit = 10 * time.Minute
	// EndOfTime is near the last instant that a bubble's clock can show. A test that gets there is deadlocked.
	EndOfTime = 250 * 365 * 24 * time.Hour
)

// A Bubble runs one test. Its methods are for the goroutines inside it, unless they say otherwise.
type Bubble struct {
	// These may be set before Test.
	HasOwnLimits bool          // the test bounds its own virtual time, so no amount of that shows it to be endless
	Position     func() string // says where a stalled test had got to; it is called from outside

	caller string // begins each report
	start  time.Time
	id     atomic.Pointer[string] // as tracebacks show it

	// What the watcher outside sees. A change in either of the first two is progress.
	elapsed, steps atomic.Int64
	testEnded      atomic.Bool
	jumps          atomic.Uint64 // the Checkpoints that found the clock moved

	stalled          atomic.Bool
	describing       atomic.Bool // Checkpoint has called describe
	describe         func() string
	description      chan string // made outside, so that sending on it stops the clock
	deadlocked       chan struct{}
	deadlockReported bool
}

// New returns a Bubble whose reports begin with caller.
func New(caller string) *Bubble {
	return &Bubble{caller: caller, describe: func() string { return "" }, description: make(chan string)}
}

// Test runs test in the bubble, as synctest.Test does. It is called once, from outside.
func (b *Bubble) Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if realtime.InBubble() {
		t.Fatalf("%s: called inside another synctest bubble", b.caller)
	}
	limit, nearTimeout := StallLimit(t, b.caller), NearTimeout(t)
	useResolver()
	useSignals()
	emptyPools()
	defer emptyPools()

	var inner *testing.T
	var failure string
	done := make(chan struct{})
	go func() { // so that the test can end even if the bubble never does
		defer close(done)
		defer func() { failure = b.explainPanic(recover()) }()
		synctest.Test(t, func(t *testing.T) {
			t.Helper()
			inner = t
			b.begin(t)
			test(t)
		})
	}()
	switch problem := b.watch(done, limit, nearTimeout); {
	case problem != "":
		t.Fatal(b.abandon(problem, limit))
	case failure != "":
		t.Fatal(failure)
	case inner.Failed():
		t.FailNow()
	case inner.Skipped():
		t.SkipNow()
	}
}

// useResolver has package net make its global channels outside any bubble.
var useResolver = sync.OnceFunc(func() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, resolver := range []*net.Resolver{{}, {PreferGo: true}} { // the first may be the C library's
		_, _ = resolver.LookupHost(ctx, "localhost") // the answer does not matter
	}
})

// useSignals has package signal make its goroutines and their channels outside any bubble.
var useSignals = sync.OnceFunc(func() {
	arrived := make(chan os.Signal, 1)
	signal.Notify(arrived, syscall.SIGURG) // the runtime handles this one already, so nothing changes
	signal.Stop(arrived)
})

// emptyPools keeps a pooled timer or channel from crossing the edge of a bubble,
// which is a fatal error. What is in a sync.Pool survives one collection, and not two.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

// begin runs in the bubble, before the test.
func (b *Bubble) begin(t *testing.T) {
	id := traceback.Own().Bubble()
	b.id.Store(&id)
	b.start, b.deadlocked = time.Now(), make(chan struct{})
	stop := make(chan struct{})
	go b.followClock(stop)
	t.Cleanup(func() { // it is the first, so it runs after the test's own
		close(stop)
		b.testEnded.Store(true)
		time.Sleep(timeToExit)
		synctest.Wait()
		b.stopIfStalled()
	})
}

// followClock shows the watcher that the clock is moving, even while no loop
// takes a turn. Its sleeps grow with the clock's reading, so there are few of them.
func (b *Bubble) followClock(stop <-chan struct{}) {
	for elapsed := time.Duration(0); elapsed < EndOfTime; elapsed = time.Since(b.start) {
		b.elapsed.Store(int64(elapsed))
		select {
		case <-stop:
			return
		case <-time.After(max(elapsed/64, time.Millisecond)):
			b.stopIfStalled()
		}
	}
	b.elapsed.Store(int64(EndOfTime))
	close(b.deadlocked)
}

// Deadlocked returns a channel that is closed if every goroutine is blocked and no timer is left to wake one.
func (b *Bubble) Deadlocked() <-chan struct{} { return b.deadlocked }

// ReportDeadlock fails t with the goroutines' stacks, and some advice.
func (b *Bubble) ReportDeadlock(t *testing.T, advice string) {
	t.Helper()
	b.deadlockReported = true
	t.Error(b.describeDeadlock() + "\n" + advice)
}

func (b *Bubble) describeDeadlock() string {
	return fmt.Sprintf("%s: deadlock: every goroutine is blocked, and no timer is left to wake one:\n\n%s", b.caller, b.Stacks())
}

// SetDescription has the report of a stall include the result of describe, if
// Checkpoint is still being called. It is called from there, and must not block.
func (b *Bubble) SetDescription(describe func() string) { b.describe = describe }

// Checkpoint shows the watcher the clock's reading. It never returns once the test has been given up as stalled.
func (b *Bubble) Checkpoint() {
	if now := int64(time.Since(b.start)); b.elapsed.Swap(now) != now {
		b.jumps.Add(1)
	}
	if b.stalled.Load() {
		b.describing.Store(true)
		b.description <- b.describe()
		b.stopIfStalled()
	}
}

// Step counts as progress even if the clock stands still. It is for a caller that has its own limit on steps.
func (b *Bubble) Step() { b.steps.Add(1) }

// stopIfStalled stops the clock for ever, so that the bubble does not go on to report to a test that has ended.
func (b *Bubble) stopIfStalled() {
	for b.stalled.Load() {
		b.description <- ""
	}
}

// explainPanic turns the panic of a bubble whose goroutines are blocked for ever into a report.
func (b *Bubble) explainPanic(value any) string {
	switch {
	case value == nil:
		return ""
	case !strings.HasPrefix(fmt.Sprint(value), "deadlock"):
		panic(value)
	case b.testEnded.Load():
		return fmt.Sprintf("%s: goroutines are left %v of virtual time after the test:\n\n%s", b.caller, timeToExit, b.Stacks())
	case b.deadlockReported:
		return ""
	default:
		return b.describeDeadlock()
	}
}
