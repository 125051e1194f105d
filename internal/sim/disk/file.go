package disk

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// maxPendingBytes bounds a file's pending changes, each of which counts
	// changeOverhead besides its bytes. Past it they become durable without a sync, as
	// when a kernel writes back dirty pages.
	maxPendingBytes = 64 << 20
	changeOverhead  = 32
	// maxKeptBuffer bounds the buffer that a file with no pending changes keeps for reuse.
	maxKeptBuffer = 64 << 10
)

// A file is the data of a regular file.
type file struct {
	cached  content // what reads see
	durable content

	pending     []dataChange // oldest first
	written     []byte       // the bytes of the pending writes, one after the other
	settledSize int64        // the cached size before the first pending change
	diverged    bool         // a failed sync or a crash has dropped changes
}

// A dataChange is a write or a truncation.
type dataChange struct {
	version   uint64
	offset    int64 // of a write
	length    int   // of a write; zero for a truncation
	sizeAfter int64
}

func (f *file) write(p []byte, off int64, version uint64) {
	f.cached.write(p, off)
	f.addPending(dataChange{version, off, len(p), f.cached.size}, p)
}

func (f *file) truncate(size int64, version uint64) {
	f.cached.truncate(size)
	f.addPending(dataChange{version: version, sizeAfter: size}, nil)
}

func (f *file) addPending(c dataChange, p []byte) {
	if len(f.written)+len(f.pending)*changeOverhead > maxPendingBytes {
		f.sync(c.version)
	}
	f.pending, f.written = append(f.pending, c), append(f.written, p...)
}

// sync makes the changes up to version durable.
func (f *file) sync(version uint64) {
	b := f.pendingUpTo(version)
	b.applyTo(&f.durable)
	f.settle(b)
	if f.durable.size > f.settledSize { // a failed sync dropped a truncation, which no write could repeat
		f.durable.truncate(f.settledSize)
	}
}

// failSync stores a part of the changes up to version, and forgets the rest. Linux
// does that too: it marks pages clean even though writing them has failed.
func (f *file) failSync(version uint64, r *rand.Rand) {
	if b := f.pendingUpTo(version); len(b.changes) > 0 {
		b.tear(&f.durable, r)
		f.settle(b)
		f.diverged = true
	}
}

// crash stores a part of the pending changes, and leaves reads seeing only what is durable.
// It reports whether that differs from what they saw.
func (f *file) crash(r *rand.Rand) (changed bool) {
	if f.failSync(math.MaxUint64, r); f.diverged {
		changed = !f.cached.equal(&f.durable)
		f.cached, f.settledSize, f.diverged = f.durable.clone(), f.durable.size, false
	}
	return changed
}

func (f *file) pendingUpTo(version uint64) batch {
	changes, length := 0, 0
	for changes < len(f.pending) && f.pending[changes].version <= version {
		length += f.pending[changes].length
		changes++
	}
	return batch{f.pending[:changes], f.written[:length]}
}

// settle removes b, which came from pendingUpTo, from the pending changes.
func (f *file) settle(b batch) {
	if len(b.changes) == 0 {
		return
	}
	f.settledSize = b.finalSize()
	f.pending, f.written = slices.Delete(f.pending, 0, len(b.changes)), slices.Delete(f.written, 0, len(b.written))
	if len(f.pending) == 0 && cap(f.written)+cap(f.pending)*changeOverhead > maxKeptBuffer {
		f.pending, f.written = nil, nil
	}
}
