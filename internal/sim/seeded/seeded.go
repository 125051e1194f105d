// Package seeded derives all of a world's random generators from its seed, in such
// a way that a draw from one moves no other. Leaving a fault out of a run then
// changes little else in it, which is what lets a failing run be shrunk.
package seeded

import (
	"math/rand/v2"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
)

// golden is 2⁶⁴/φ, the increment of SplitMix64.
const golden = 0x9e3779b97f4a7c15

// A Key identifies one sequence of random numbers. A world's seed is its root key.
type Key uint64

// Child returns the nth key below k.
func (k Key) Child(n uint64) Key { return Key(mix(mix(uint64(k)+golden) ^ n)) }

// Rand returns an ordinary generator, whose draws depend on k and on how many came before.
func (k Key) Rand() *rand.Rand { return rand.New(rand.NewPCG(uint64(k.Child(0)), uint64(k.Child(1)))) }

// Timed returns a source whose draws depend on k and on the agenda's time.
func (k Key) Timed(a *agenda.Agenda) *Timed { return &Timed{key: k, agenda: a, at: -1} }

// A Timed is a rand.Source that starts a new sequence at each instant. Draws at
// earlier instants have no effect on it.
type Timed struct {
	key    Key
	agenda *agenda.Agenda
	at     time.Duration // of the last draw
	state  uint64
}

// Uint64 implements rand.Source.
func (t *Timed) Uint64() uint64 {
	if now := t.agenda.Now(); now != t.at {
		t.at, t.state = now, mix(uint64(t.key)^uint64(now)*golden)
	}
	t.state += golden
	return mix(t.state)
}

// mix is the output function of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
