package loopsim

import (
	"math/rand/v2"

	"github.com/tickloop/tickloop/internal/sim/seeded"
)

// A purpose names a use of random numbers. Each has generators of its own, so that
// a draw for one changes no other.
type purpose uint64

const (
	forUser purpose = iota
	forSchedule
	forNetwork
	forStorms
	forProcess
	forDisk
)

func (w *World) keyFor(p purpose) seeded.Key { return w.key.Child(uint64(p)) }

// newHostRand returns a generator whose draws depend on the seed, the purpose, the host and the time.
func (w *World) newHostRand(h *host, p purpose) *rand.Rand {
	return rand.New(w.keyFor(p).Child(uint64(h.node.ID)).Timed(&w.agenda))
}
