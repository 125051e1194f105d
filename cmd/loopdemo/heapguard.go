package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/tickloop/tickloop/loop"
)

const (
	collectAbove = 1216 << 20 // the garbage collector works to stay under this
	refuseAbove  = 1280 << 20 // the store allocates nothing

	// measureEvery is how many bytes the store may ask for between two measurements.
	measureEvery = 256 << 10
	// The guard forces a collection before it refuses, since garbage is no reason to. That
	// stops the server, so the next waits until memory has grown by collectEvery or, to see
	// whether a refusal can end, for retryEvery.
	collectEvery = 64 << 20
	retryEvery   = time.Second
)

// A heapGuard stops the store from growing while the process is too large. No count of bytes can
// do that: Go never moves objects, so a few live values keep whole pages, and a fragmented
// store takes several times maxStore.
//
// It allows everything until guardProcess, since only "loopdemo serve" has a process to itself.
type heapGuard struct {
	loop    *loop.Loop
	measure func() int // the bytes that the process has from the system
	collect func()     // gives back all that it can

	unmeasured  int
	collected   int // the measurement after the last collection, or zero if there has been a low one since
	collectedAt time.Time
}

// guardProcess has g watch the memory of this process. A lower GOMEMLIMIT is kept.
func (g *heapGuard) guardProcess() {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), collectAbove))
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	g.collect, g.measure = debug.FreeOSMemory, func() int {
		metrics.Read(samples)
		return int(samples[0].Value.Uint64() - samples[1].Value.Uint64())
	}
}

// allows reports whether the store may allocate size bytes.
func (g *heapGuard) allows(size int) bool {
	g.unmeasured += size
	retry := g.collected > refuseAbove && g.loop.Since(g.collectedAt) >= retryEvery
	if g.measure != nil && (retry || g.unmeasured >= measureEvery) {
		g.unmeasured = 0
		switch used := g.measure(); {
		case used <= refuseAbove:
			g.collected = 0
		case retry || used > g.collected+collectEvery:
			g.collect()
			g.collected, g.collectedAt = g.measure(), g.loop.Now()
		}
	}
	return g.collected <= refuseAbove
}
