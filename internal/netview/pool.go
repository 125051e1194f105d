package netview

import (
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

// ForPools is a Pooling[*loopnet.Conn, *loopnet.Listener]. Package loopnet sets it as the program starts.
var ForPools any

// Pooling is how package looppool takes connections from one loop to another.
// Its methods belong to the loop of their connection or listener, unless they say otherwise.
type Pooling[Conn, Listener any] interface {
	// Move closes c to its users and sends it to a target, unless it cannot move or check fails.
	Move(c Conn, to Target, check func() error, fn func(Conn)) error
	// Spread has ln send its connections to the targets until ended returns true. Each gets
	// them with the function of its index, or if fns is nil with its call of ServeBranch.
	Spread(ln Listener, targets []Target, fns []func(Conn), ended func() bool)
	// AwaitLast waits until ln has sent its last connection.
	AwaitLast(t *loop.Task, ln Listener) error
	// ServeBranch is Listener.Serve for the connections that ln sends to the target, on which t runs.
	// It returns once AwaitLast has, and its handlers have.
	ServeBranch(t *loop.Task, ln Listener, on Target, handle func(*loop.Task, Conn) error) error
}

// A Target is one loop of a pool. Any goroutine may call its methods.
type Target interface {
	Loop() (*loop.Loop, env.Loop)
	// PoolSize returns the number of loops in its pool.
	PoolSize() int
	// Send has the loop call one of the transfer's methods. It reports false if the loop is closing.
	Send(Transfer) bool
}

// A Transfer is a connection that is between two loops.
type Transfer interface {
	// Deliver hands it out.
	Deliver()
	// Discard closes it.
	Discard()
}
