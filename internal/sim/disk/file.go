package disk

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// changeOverhead is the memory that a pending change takes besides its bytes.
	changeOverhead = 64
	// maxKeptChanges bounds the list that a file with no pending changes keeps for reuse.
	maxKeptChanges = 1 << 10
	// maxSearchedChanges is how many pending changes are quicker to search for an overlap than to save.
	maxSearchedChanges = 64
)

// A file is the data of a regular file.
type file struct {
	cached  content // what reads see
	durable content
	freed   *freedBlocks // the disk's

	pending      []dataChange // oldest first
	pendingBytes int64        // their lengths and overheads
	baseSize     int64        // the cached size before the first pending change
	diverged     bool         // a failed sync or a crash has dropped changes
	evictable    bool         // the cache may drop the pages of a failed sync at any time

	// The bytes of the latest pending writes are only in cached, and within this range.
	unsavedStart, unsavedEnd int64
}

// A dataChange is a write or a truncation.
type dataChange struct {
	version   uint64
	offset    int64 // of a write
	length    int   // of a write; zero for a truncation
	sizeAfter int64
	saved     []byte // a write's bytes, once a later change may have replaced them in the cache
	synced    bool   // O_SYNC has made it durable, ahead of earlier writes
}

func (c dataChange) isTruncation() bool { return c.length == 0 }
func (c dataChange) end() int64         { return c.offset + int64(c.length) }
func (c dataChange) cost() int64        { return int64(c.length) + changeOverhead }

func (f *file) write(p []byte, off int64, version uint64) {
	end := off + int64(len(p))
	f.saveWritesBetween(off, end)
	if f.unsavedEnd == 0 {
		f.unsavedStart = off
	}
	f.unsavedStart, f.unsavedEnd = min(f.unsavedStart, off), max(f.unsavedEnd, end)
	f.cached.write(p, off)
	f.addPending(dataChange{version: version, offset: off, length: len(p), sizeAfter: f.cached.size})
}

func (f *file) truncate(size int64, version uint64) {
	f.saveWritesBetween(size, math.MaxInt64)
	f.freed.add(&f.durable, size)
	f.cached.truncate(size)
	f.addPending(dataChange{version: version, sizeAfter: size})
}

func (f *file) addPending(c dataChange) {
	f.pending = append(f.pending, c)
	f.pendingBytes += c.cost()
}

// saveWritesBetween must be called before the cached bytes from start to end change.
func (f *file) saveWritesBetween(start, end int64) {
	if start >= f.unsavedEnd || end <= f.unsavedStart {
		return
	}
	overlaps := func(c dataChange) bool { return start < c.end() && c.offset < end }
	if len(f.pending) <= maxSearchedChanges && !slices.ContainsFunc(f.pending, overlaps) {
		return
	}
	for i := len(f.pending) - 1; i >= 0 && f.pending[i].saved == nil; i-- {
		c := &f.pending[i]
		c.saved = make([]byte, c.length)
		_, _ = f.cached.ReadAt(c.saved, c.offset) // they are all there
	}
	f.unsavedEnd = 0
}

// sync makes the changes up to version durable.
func (f *file) sync(version uint64) {
	b := f.pendingUpTo(version)
	b.applyTo(&f.durable)
	f.removePending(b)
	if f.durable.size > f.baseSize { // a failed sync dropped a truncation, which no write could repeat
		f.durable.truncate(f.baseSize)
	}
}

// failSync stores a part of the changes up to version, and forgets the rest. Linux
// does that too: it marks pages clean even though writing them has failed.
func (f *file) failSync(version uint64, r *rand.Rand) (how tearing) {
	if b := f.pendingUpTo(version); len(b.changes) > 0 {
		how = b.tear(&f.durable, f.freed, r)
		f.removePending(b)
		f.diverged = true
	}
	return how
}

// findPending returns the index of the change with a version, or -1 if it is no longer pending.
func (f *file) findPending(version uint64) int {
	if i := len(f.pendingUpTo(version).changes) - 1; i >= 0 && f.pending[i].version == version {
		return i
	}
	return -1
}

// syncWrite makes one write durable, with the truncations before it.
func (f *file) syncWrite(version uint64) {
	i := f.findPending(version)
	if i < 0 {
		return
	}
	f.pending[i].synced = true
	overtook := slices.ContainsFunc(f.pending[:i], func(c dataChange) bool { return !c.synced && !c.isTruncation() })
	if !overtook {
		f.sync(version)
	}
}

// failSyncWrite is failSync for one write.
func (f *file) failSyncWrite(version uint64, r *rand.Rand) {
	switch i := f.findPending(version); {
	case i == 0:
		f.failSync(version, r)
	case i > 0:
		f.pendingBytes -= f.pending[i].cost()
		f.pending, f.diverged = slices.Delete(f.pending, i, i+1), true
	}
}

// evict drops the clean pages from the cache, so that reads no longer see what a
// failed sync did not store. The size stays. It reports whether any byte has changed.
func (f *file) evict() (changed bool) {
	reloaded := f.durable.clone()
	f.pendingUpTo(math.MaxUint64).applyTo(&reloaded)
	reloaded.truncate(f.cached.size)
	changed = !f.cached.equal(&reloaded)
	f.cached.replace(reloaded)
	f.evictable = false
	return changed
}

// crash stores a part of the pending changes, and leaves reads seeing only what is durable.
// It reports whether that differs from what they saw.
func (f *file) crash(r *rand.Rand) (changed bool, how tearing) {
	how = f.failSync(math.MaxUint64, r)
	if f.diverged {
		changed = !f.cached.equal(&f.durable)
		f.cached.replace(f.durable.clone())
		f.baseSize, f.diverged, f.evictable = f.durable.size, false, false
	}
	return changed, how
}

func (f *file) pendingUpTo(version uint64) batch {
	n := len(f.pending)
	for n > 0 && f.pending[n-1].version > version {
		n--
	}
	return batch{f.pending[:n], &f.cached}
}

// removePending removes b, which came from pendingUpTo, from the pending changes.
func (f *file) removePending(b batch) {
	if len(b.changes) == 0 {
		return
	}
	lastPage := f.cached.size - f.cached.size%pageSize
	for _, c := range b.changes {
		if c.offset <= lastPage { // otherwise the next append would only have to copy that page again
			f.durable.share(&f.cached, c.offset, c.end())
		}
		f.pendingBytes -= c.cost()
	}
	f.baseSize = b.finalSize()
	f.pending = slices.Delete(f.pending, 0, len(b.changes))
	if len(f.pending) == 0 {
		f.unsavedEnd = 0
		if cap(f.pending) > maxKeptChanges {
			f.pending = nil
		}
	}
}

func describeLostWrites(syncFailed bool, sizeBefore, sizeAfter int64) string {
	cause := "that were not synced"
	if syncFailed {
		cause = "after a failed sync"
	}
	return fmt.Sprintf("lost writes %s: it had %d B, and has %d B", cause, sizeBefore, sizeAfter)
}
