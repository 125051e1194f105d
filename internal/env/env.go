// Package env defines the one seam between a loop and what it runs in. There are
// two sides: the kernel's, in package loop, and a simulated world's, in package
// loopsim. A loop's side is chosen when it is made, and other code only asks it
// what to do.
//
// Package loopenv chooses and finds a loop's Environment.
package env

import (
	"math/rand/v2"
	"time"
)

// An Environment supplies a loop with waiting, waking and helper jobs. Its methods
// belong to the loop's goroutine unless they say otherwise.
//
// It supplies sockets and files too. Their interfaces are built on package loop and
// so cannot be named here: see sock.Provider and disk.Provider. What only goroutine
// code needs is in GoroutineHost.
type Environment interface {
	// Attach is the first call, and introduces the loop.
	Attach(Loop)
	// Clock returns the time that the loop must follow, or nil to leave that to the loop's options.
	Clock() Clock
	// SkipsIdleTime reports whether the loop's clock may jump while the loop waits for
	// I/O, so that whatever is busy must be registered. Any goroutine may call it.
	SkipsIdleTime() bool
	// Rand returns the loop's generator, unless an option seeds one. It is called at most once.
	Rand() *rand.Rand

	// Wait gathers I/O events, and may sleep for up to d if there are none. It
	// reports whether it found no event. It may also report false after a Wake.
	Wait(d time.Duration) (quiet bool)
	// Dispatch is the I/O phase of a turn. It calls whoever waits for the events that have come.
	Dispatch()
	// Wake ends the Wait in progress. Any goroutine may call it.
	Wake()
	// WorkAdded says that the loop got a callback, a task or a timer while it was not running.
	WorkAdded()
	// StopRequested says that Loop.Stop was called. Any goroutine may call it, and a Wake follows.
	StopRequested()
	// UnhandledPanic says that a connection's handler or callback panicked, and that the panic was only logged.
	UnhandledPanic(error)
	// Down reports whether the loop's simulated process has ended, so that its tasks are only being unwound.
	// Any goroutine may call it.
	Down() bool

	// StartJob calls run off the loop and then deliver, even if run calls runtime.Goexit.
	StartJob(run, deliver func())
	// DropJobs is called by a closing loop. It reports whether the jobs that were
	// started will now never be delivered, so that the loop must not wait for them.
	DropJobs() bool

	// BeginClose starts the time that a closing loop gives its tasks and jobs.
	BeginClose(timeout time.Duration)
	// CloseExpired reports whether that time is up, once the loop has taken the given
	// number of turns to wait for one thing.
	CloseExpired(turns int) bool
	// EndClose is the last call. With jobsLeft, some jobs have yet to be delivered.
	EndClose(jobsLeft bool)
}

// A Loop is what an Environment may ask of the loop that runs in it.
type Loop interface {
	// Runnable reports whether a turn has work other than timers and I/O.
	Runnable() bool
	// TaskName returns the name of the running task, or "" if it has none or a callback is running.
	TaskName() string
	// Call runs fn as one of the loop's callbacks, and so reports its panic.
	Call(fn func())
	// PollWatches gathers the events of the descriptors under a Loop.Watch, without
	// sleeping. It reports whether there were none.
	PollWatches() (quiet bool)
	// DispatchWatches calls the functions of those that were ready.
	DispatchWatches()
}

// A Clock is a time that the environment moves, and the loop only reads.
type Clock interface {
	// Elapsed returns the time since the clock began. Any goroutine may call it.
	Elapsed() time.Duration
}

// A Host holds what the module's other packages need of one loop beyond its API.
type Host struct {
	Environment Environment
	// NameStep is nil unless the loop has a stall handler. See NoteUserCode.
	NameStep func(fn any)
}

// NoteUserCode says that the running callback or task is only a wrapper for fn, the
// user's function of any type, so that a stall report names fn.
func (h *Host) NoteUserCode(fn any) {
	if h.NameStep != nil {
		h.NameStep(fn)
	}
}
