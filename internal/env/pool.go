package env

import (
	"context"
	"math/rand/v2"

	"github.com/tickloop/tickloop/internal/sock"
)

// A PoolLoop is what package looppool may ask of a loop. Every Loop is a PoolLoop[loop.Task].
type PoolLoop[Task any] interface {
	Loop
	// Launch has a new loop run in the background until it is shut down or stopped, and then close.
	// A guest takes its turns on its host, and any other loop gets a goroutine. Its tasks see the values of ctx.
	Launch(ctx context.Context, events Lifecycle) Launched
	// StartNow starts a task from a callback, and runs it until it first suspends.
	StartNow(*EmbeddedTask[Task])
	// CancelTask cancels a task that StartNow has started. It may have ended.
	CancelTask(*Task)
}

// A Lifecycle hears what becomes of a launched loop. Its methods are called on that loop's goroutine.
type Lifecycle interface {
	// Failed takes loop.ErrStopped, or an error that the error handler could not take.
	Failed(error)
	// Closing is called once, before Close begins.
	Closing()
	// Closed takes the result of Close, and is the last call.
	Closed(error)
}

// Launched controls a launched loop from the loop that launched it.
type Launched interface {
	// Shutdown has the loop begin to close.
	Shutdown()
	// Join follows Shutdown, and blocks until the loop has closed. A guest cannot
	// wait for anything meanwhile, so it closes as if its close timeout had run out.
	Join()
}

// An EmbeddedTask lets a task share one allocation with the value that is its body.
type EmbeddedTask[Task any] struct {
	Task Task
	Body TaskBody[Task]
}

// A TaskBody is what an EmbeddedTask runs, and where its result goes.
type TaskBody[Task any] interface {
	Run(*Task) error
	// Func returns the user's function, of any type, for reports.
	Func() any
	// Finish is called once, however the task has ended, and even if it could not start.
	Finish(error)
}

// A Simulation is a simulated process, as its own loop and those of its pools see it.
type Simulation interface {
	// PoolSize stands in for GOMAXPROCS.
	PoolSize() int
	// ScheduleRand returns the generator that chooses which loop goes first.
	ScheduleRand() *rand.Rand
	// WhenIdle has fn called, off every loop, whenever no host has work, and so before time
	// moves. It is for a condition that announces itself to nobody, and may only call Loop.Notify.
	WhenIdle(fn func()) (remove func())
	// AddGuest makes the simulated side of a guest. It calls wake when one of that loop's sockets becomes ready.
	AddGuest(guest Loop, wake func()) SimulatedGuest
	// NewLink returns the function that sends a message to the named loop. Each call is followed by one of
	// arrive, off that loop, after a seeded delay. None is delayed once the process has begun to close.
	NewLink(to string, arrive func()) (send func())
}

// A SimulatedGuest is the part of a simulated process that belongs to one guest.
type SimulatedGuest interface {
	// Sockets returns the process's network, with events that go to Dispatch.
	Sockets() sock.Stack
	// Dispatch is the I/O phase of the guest's turn.
	Dispatch()
	// Ready reports whether Dispatch has an event.
	Ready() bool
	// Enter and Leave bracket each of the guest's turns.
	Enter()
	Leave()
}
