package loop

import (
	"iter"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/traceback"
)

const (
	calledOffLoop = "loop: a call that belongs to the loop's goroutine was made from another; " +
		"hand it over with Loop.Post or loop.Submit, or between a pool's loops with Pool.Post or looppool.Call, " +
		"and give goroutines their sockets with loopstd"
	submittedOnLoop = "loop: Submit on the loop would wait for itself; in a task call the function, and in a callback use Spawn"
)

// mustBeOnLoop begins the calls that belong to the loop's goroutine. Go has no goroutine
// identity, but whoever calls while that goroutine sleeps must be another. A simulated
// host never sleeps, but its world knows who is calling.
func (l *Loop) mustBeOnLoop() {
	if l.asleep.Load() || l.config.CheckCaller != nil {
		l.checkCaller()
	}
}

func (v *moduleView) CallerInDoubt() *atomic.Bool {
	if v.config.CheckCaller == nil {
		return &v.asleep
	}
	always := new(atomic.Bool)
	always.Store(true)
	return always
}

// checkCaller is apart from mustBeOnLoop so that the compiler inlines that.
//
//go:noinline
func (l *Loop) checkCaller() {
	if l.config.CheckCaller == nil || l.state.Load() != stateRunning && !l.config.CheckCaller() {
		panic(calledOffLoop)
	}
}

// inCallbackOrTask reports whether the loop's goroutine is at work. Any goroutine may call it.
func (l *Loop) inCallbackOrTask() bool { return l.state.Load() == stateRunning && !l.asleep.Load() }

// mustBeOffLoop panics in a callback or task of l. It reports whether the caller is in some
// other coroutine, for which only the stacks of all goroutines can tell whether l waits for it.
func (l *Loop) mustBeOffLoop() (unsure bool) {
	if !l.driver().inCallbackOrTask() || !mayRunALoop() {
		return false
	}
	own := traceback.Own()
	if l.takesTurnsWith(own) {
		panic(submittedOnLoop)
	}
	return own.IsCoroutine()
}

// mayRunALoop reports whether the caller is inside a Run method or a coroutine. It is much cheaper than a traceback.
func mayRunALoop() bool {
	driver, coroutine := returnAddresses()
	var pcs [64]uintptr
	for skip := 0; ; skip += len(pcs) {
		found := pcs[:runtime.Callers(skip, pcs[:])]
		if slices.Contains(found, driver) || slices.Contains(found, coroutine) {
			return true
		}
		if len(found) < len(pcs) {
			return false
		}
	}
}

// returnAddresses returns the one that is on the stack of every Run method, and the one on that of every coroutine.
var returnAddresses = sync.OnceValues(func() (driver, coroutine uintptr) {
	var pcs [8]uintptr
	_ = new(Loop).run(nil, func() error { // this function has no error
		runtime.Callers(2, pcs[:])
		driver = pcs[0]
		return nil
	})
	next, stop := iter.Pull(func(func(struct{}) bool) {
		coroutine = pcs[runtime.Callers(0, pcs[:])-2] // the last is at the bottom of every stack
	})
	defer stop()
	next()
	return driver, coroutine
})
