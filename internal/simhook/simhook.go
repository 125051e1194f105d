// Package simhook is the contract between a loop and the simulated world that steps it.
package simhook

import (
	"math/rand/v2"
	"sync/atomic"
)

// A Host ties one loop to its world.
type Host struct {
	// Elapsed is the world's time in nanoseconds. Every host's clock adds it to
	// its own reading, so one store moves them all.
	Elapsed *atomic.Int64
	// Rand becomes the loop's generator.
	Rand *rand.Rand
	// IO runs as the I/O phase of each turn.
	IO func()
	// Wake says that the loop got work or a timer between two steps. Any goroutine may call it.
	Wake func()
	// Offload stands in for a helper goroutine: it calls run, and later deliver.
	Offload func(run, deliver func())

	// Runnable is set by the loop. It reports whether a turn has work other than timers.
	Runnable func() bool
}
