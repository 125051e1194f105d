package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// memoryBound is the most resident memory that "loopdemo serve" uses.
//
// The store, the requests and the replies each have a limit, and those come to 896 MiB. A
// process needs more than they count: garbage, the spare room in buffers, and pages that are kept by
// a few live objects, which Go never moves. So the server also watches what it really has.
const (
	collectAbove = 1216 << 20 // the garbage collector works to stay under this
	refuseAbove  = 1280 << 20 // the store allocates nothing
	shedAbove    = 1472 << 20 // the clients that are behind with their replies are reset
	memoryBound  = 2048 << 20 // leaves room for maxHeld, and for the growth of one buffer
)

const (
	// measureEvery is how many bytes the server may read, send or store between two measurements.
	measureEvery = 256 << 10
	// The guard forces a collection before it refuses or sheds, since garbage is no reason to. That
	// stops the server, so the next waits until memory has grown by collectEvery or, to see
	// whether a refusal can end, for retryEvery.
	collectEvery = 64 << 20
	retryEvery   = time.Second
)

// A memoryGuard keeps the process under memoryBound. It does nothing until it is
// given a measure, since only "loopdemo serve" has a process to itself.
type memoryGuard struct {
	loop    *loop.Loop
	shed    func()
	measure func() int // the bytes that the process has from the system
	collect func()     // gives back all that it can

	unmeasured  int
	used        int // the last measurement
	collected   int // the measurement after the last collection, or zero if there has been a low one since
	collectedAt time.Time
}

// guardProcess has g watch the memory of this process. A lower GOMEMLIMIT is kept.
func (g *memoryGuard) guardProcess() {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), collectAbove))
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	g.collect, g.measure = debug.FreeOSMemory, func() int {
		metrics.Read(samples)
		return int(samples[0].Value.Uint64() - samples[1].Value.Uint64())
	}
}

// note counts work on size bytes, which may have allocated.
func (g *memoryGuard) note(size int) {
	g.unmeasured += size
	if g.unmeasured < measureEvery {
		return
	}
	g.unmeasured = 0
	if g.measure == nil {
		return
	}
	g.used = g.measure()
	switch {
	case g.used <= refuseAbove:
		g.collected = 0
	case g.used > shedAbove && g.hasGrown():
		g.reclaim()
	}
}

// allows reports whether the store may allocate size bytes.
func (g *memoryGuard) allows(size int) bool {
	g.note(size)
	retry := g.collected > refuseAbove && g.loop.Since(g.collectedAt) >= retryEvery
	if retry || g.used > refuseAbove && g.hasGrown() {
		g.reclaim()
	}
	return g.collected <= refuseAbove
}

func (g *memoryGuard) hasGrown() bool { return g.used > g.collected+collectEvery }

func (g *memoryGuard) reclaim() {
	g.collect()
	if g.measure() > shedAbove {
		g.shed()
		g.collect()
	}
	g.used = g.measure()
	g.collected, g.collectedAt = g.used, g.loop.Now()
}
