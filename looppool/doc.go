// Package looppool runs a program on several loops, so that it can use every core.
//
// Each loop of a pool is one goroutine that owns its state. The loops share nothing, and
// reach each other by message: [Pool.Post] runs a function on a loop, [Call] runs a task there and waits for
// its result, and [Pool.Move] sends a connection. [Pool.Serve] and [Pool.OnAccept] spread a listener's connections.
//
//	ticks, err := looppool.Call(t, p, p.Owner("tick"), func(_ *loop.Task, c counts) (int, error) {
//		return c["tick"], nil
//	})
//
// # Messages
//
// Each loop has one queue. Posts, calls and moves begin there in the order in which they were sent,
// whoever sent them. Those that come before the loop's setup has returned wait for that. Sending fails
// with an error that matches loop.ErrBacklog past the limit of loop.WithPostLimit, and with
// loop.ErrClosed once the loop is closing.
//
// # Virtual time
//
// On a loop.FakeClock and in a bubble the loops share one time. It jumps only when all are idle and
// nothing is on its way between them, and a message takes none of it.
//
// In a simulated world they are one process, with one address and disk, which crashes, stalls and stops
// as a whole. A message takes a seeded 0 to 1 ms. Traces and dumps name a loop by host and index, as in "server/2".
// Invariants are checked after every turn of each loop.
//
// In both cases the loops take turns on one goroutine, so the race detector finds state
// that they share only on real time.
package looppool
