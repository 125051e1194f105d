// Package env describes a loop and what it runs in. Time, sockets, files and the
// process are each an interface with two sides: the kernel's, and a simulated
// world's. A Config chooses the sides when a loop is made, and no other code asks
// which it has.
package env

import (
	"math/rand/v2"
	"os"
	"time"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/sock"
)

// A Config is the whole description of a loop. A loop.Option changes it, and the
// loop keeps it as the options left it, so that another loop can inherit it.
type Config struct {
	// These are the settings. The options of package loop describe them.
	Resolution                time.Duration
	ErrorHandler              func(error)
	CloseTimeout              time.Duration
	StallAfter                time.Duration
	StallHandler              func(stack []byte)
	MaxPosts                  int
	MaxHelpers, MaxQueuedJobs int

	// These are what the loop runs in. Nil means the kernel's.
	Environment Environment
	Clock       Clock
	Rand        *rand.Rand
	Sockets     sock.Stack
	Disk        disk.Disk
	Process     Process
	Signals     Signals
	// TLSTime, if it is not nil, is the Time of each simulated connection's tls.Config that has none.
	TLSTime func() time.Time
	// Bubble is nil unless a synctest bubble was made for the loop. That bubble's
	// clock moves while the loop waits for I/O, unless something holds it.
	Bubble Bubble
	// Simulation is nil outside a world.
	Simulation Simulation

	// These are for the loops of a pool.
	Name    string     // in dumps and traces; the loop of a simulated host has that host's
	Host    any        // the *loop.Loop whose callbacks are this loop's turns, if it is a guest
	Backlog func() int // counts the messages that wait outside its inbox; any goroutine may call it

	// These are how a test observes the loop. They are nil in production.
	UnhandledPanic func(error) // takes the panic of a connection's handler or callback that was only logged
	Grace          *GraceMeter
	// CheckCaller is asked at each call that belongs to the loop while that is not running. It returns false
	// if the caller is another goroutine, or would be in production. It may also panic with a reason of its own.
	CheckCaller func() bool
}

// CheckRealLoop fails if the caller must not make a loop in the kernel's environment.
// The simulator replaces it as the program starts.
var CheckRealLoop = func() error { return nil }

// An Environment supplies a loop with waiting, waking and helper jobs. Only the loop
// calls it, and on its own goroutine unless a method says otherwise.
type Environment interface {
	// SkipsIdleTime reports whether the loop's clock may jump while the loop waits for
	// I/O, so that whatever is busy must be registered. Any goroutine may call it.
	SkipsIdleTime() bool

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

	// StartJob calls run off the loop and then deliver, even if run calls runtime.Goexit.
	StartJob(run, deliver func())
	// DropJobs is called by a closing loop. It reports whether the jobs that were
	// started will now never be delivered, so that the loop must not wait for them.
	DropJobs() bool

	// BeginClose starts the time that a closing loop gives its tasks and jobs.
	BeginClose(timeout time.Duration)
	// CloseExpired reports whether that time is up, once the loop has taken the given
	// number of turns to wait for one stage.
	CloseExpired(turns int) bool
	// EndClose is the last call.
	EndClose()
}

// A Clock is virtual time. It is a *loop.FakeClock, which the loop may move, or
// else a time that the Environment moves and the loop only reads.
type Clock interface {
	// Elapsed returns the time since the clock began. Any goroutine may call it.
	Elapsed() time.Duration
}

// A Process is the real or simulated process that a loop runs in, as the libraries see it.
type Process interface {
	// Down reports whether the process has ended, so that its tasks are only being
	// unwound. Any goroutine may call it.
	Down() bool

	// Admit is called before a goroutine of the user's starts, and fails if none can
	// run here. The caller calls release when the loop no longer waits for the goroutine.
	Admit() (release func(), err error)
	// Settle lets the goroutines that the loop has woken run until they block, if the
	// order in which things happen must not be left to Go's scheduler.
	Settle()
	// ReportLeft takes the error that names a goroutine for which a closing loop has stopped waiting.
	ReportLeft(error)
	// ReportLatePanic takes the panic of such a goroutine. Any goroutine may call it.
	ReportLatePanic(error)
}

// Signals are those of a simulated process.
type Signals interface {
	// Subscribe has notify called whenever sig is sent, maybe off the loop, until cancel is called.
	Subscribe(sig os.Signal, notify func()) (cancel func())
}

// A Bubble is a testing/synctest bubble that was made for a loop, and is watched from outside.
type Bubble interface {
	// Checkpoint is called in each turn. It never returns if the test has been given up as stalled.
	Checkpoint()
}
