package disk

import (
	"bytes"
	"fmt"
	"io"
	"iter"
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

	pending  []dataChange // oldest first
	written  []byte       // the bytes of the pending writes, one after the other
	baseSize int64        // the cached size before the first pending change
	diverged bool         // a failed sync or a crash has dropped changes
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
	f.removePending(b)
	if f.durable.size > f.baseSize { // a failed sync dropped a truncation, which no write could repeat
		f.durable.truncate(f.baseSize)
	}
}

// failSync stores a part of the changes up to version, and forgets the rest. Linux
// does that too: it marks pages clean even though writing them has failed.
func (f *file) failSync(version uint64, r *rand.Rand) {
	if b := f.pendingUpTo(version); len(b.changes) > 0 {
		b.tear(&f.durable, r)
		f.removePending(b)
		f.diverged = true
	}
}

// crash stores a part of the pending changes, and leaves reads seeing only what is durable.
// It reports whether that differs from what they saw.
func (f *file) crash(r *rand.Rand) (changed bool) {
	f.failSync(math.MaxUint64, r)
	if f.diverged {
		changed = !f.cached.equal(&f.durable)
		f.cached, f.baseSize, f.diverged = f.durable.clone(), f.durable.size, false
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

// removePending removes b, which came from pendingUpTo, from the pending changes.
func (f *file) removePending(b batch) {
	if len(b.changes) == 0 {
		return
	}
	f.baseSize = b.finalSize()
	f.pending, f.written = slices.Delete(f.pending, 0, len(b.changes)), slices.Delete(f.written, 0, len(b.written))
	if len(f.pending) == 0 && cap(f.written)+cap(f.pending)*changeOverhead > maxKeptBuffer {
		f.pending, f.written = nil, nil
	}
}

func describeLostWrites(syncFailed bool, sizeBefore, sizeAfter int64) string {
	cause := "that were not synced"
	if syncFailed {
		cause = "after a failed sync"
	}
	return fmt.Sprintf("lost writes %s: it had %d B, and has %d B", cause, sizeBefore, sizeAfter)
}

// sectorSize is the unit in which a disk may store writes out of order.
const sectorSize = 512

// A batch is a run of one file's changes, on their way to the disk.
type batch struct {
	changes []dataChange
	written []byte
}

// all yields each change with its bytes.
func (b batch) all() iter.Seq2[dataChange, []byte] {
	return func(yield func(dataChange, []byte) bool) {
		rest := b.written
		for _, c := range b.changes {
			if !yield(c, rest[:c.length]) {
				return
			}
			rest = rest[c.length:]
		}
	}
}

func (b batch) finalSize() int64 { return b.changes[len(b.changes)-1].sizeAfter }

func (b batch) applyTo(to *content) {
	for c, p := range b.all() {
		c.applyTo(to, p)
	}
}

// applyTo makes the change. For a write, p is all or a prefix of its bytes.
func (c dataChange) applyTo(to *content, p []byte) {
	if c.length == 0 {
		to.truncate(c.sizeAfter)
	} else {
		to.write(p, c.offset)
	}
}

// tear applies as much of b, which is not empty, as an interrupted disk might have stored.
func (b batch) tear(to *content, r *rand.Rand) {
	switch r.IntN(6) {
	case 0: // all is lost
	case 1:
		b.applyTo(to)
	case 2, 3:
		b.applyPrefix(to, r)
	default:
		b.applySectors(to, r)
	}
}

// applyPrefix applies the changes in order, and stops at any byte of any of them.
func (b batch) applyPrefix(to *content, r *rand.Rand) {
	whole := r.IntN(len(b.changes))
	for c, p := range b.all() {
		whole--
		if whole < 0 {
			c.applyTo(to, p[:r.IntN(len(p)+1)])
			break
		}
		c.applyTo(to, p)
	}
	if final := b.finalSize(); final > to.size { // the size may have been stored before the bytes
		to.truncate(drawSize(to.size, final, r))
	}
}

// applySectors gives some sectors their final bytes, and leaves the others as they were.
func (b batch) applySectors(to *content, r *rand.Rand) {
	oldSize, final := to.size, b.finalSize()
	stored := drawSectors(r)
	for c, p := range b.all() {
		if c.length == 0 {
			clearSectors(to, c.sizeAfter, final, stored)
			continue
		}
		for off, end := c.offset, min(c.offset+int64(c.length), final); off < end; {
			n := min(sectorSize-off%sectorSize, end-off)
			if stored(off / sectorSize) {
				to.write(p[off-c.offset:][:n], off)
			}
			off += n
		}
	}
	to.truncate(drawSize(oldSize, final, r))
}

// clearSectors zeroes the bytes from start to end that lie in a chosen sector.
func clearSectors(c *content, start, end int64, chosen func(sector int64) bool) {
	for index, page := range c.pages {
		base := index * pageSize
		for at := int64(0); at < pageSize; at += sectorSize {
			if from, to := max(at, start-base), min(at+sectorSize, end-base); from < to && chosen((base+at)/sectorSize) {
				clear(page[from:to])
			}
		}
	}
}

// drawSectors returns a random set of sectors: few of them, about half, or most.
// Whether a sector is in it does not depend on the order of the questions.
func drawSectors(r *rand.Rand) func(sector int64) bool {
	seed, eighths := r.Uint64(), [...]uint64{1, 4, 4, 7}[r.IntN(4)]
	return func(sector int64) bool { return rand.NewPCG(seed, uint64(sector)).Uint64()%8 < eighths }
}

// drawSize returns the old size, the final size or one between.
func drawSize(old, final int64, r *rand.Rand) int64 {
	switch r.IntN(5) {
	case 0, 1:
		return old
	case 2, 3:
		return final
	default:
		least, most := min(old, final), max(old, final)
		return least + int64(r.Uint64N(uint64(most-least)+1))
	}
}

// pageSize is the unit in which a file's bytes are allocated.
const pageSize = 4096

// A content is the bytes of a file. A hole takes no memory, so no call's cost depends
// on its offset. All bytes from size on are zero.
type content struct {
	// Each page has pageSize bytes. It is a slice because the nil check of a pointer
	// to an array reads the memory first, which costs a new page a second page fault.
	pages map[int64][]byte
	size  int64

	lastPage  []byte // the one written last, or nil. It saves most appends a look-up.
	lastIndex int64
}

// ReadAt implements io.ReaderAt, for an offset that is not negative.
func (c *content) ReadAt(p []byte, off int64) (n int, err error) {
	if left := max(c.size-off, 0); left < int64(len(p)) {
		p, err = p[:left], io.EOF
	}
	for n < len(p) {
		at := off + int64(n)
		part := p[n:min(len(p), n+int(pageSize-at%pageSize))]
		if page := c.pages[at/pageSize]; page != nil {
			copy(part, page[at%pageSize:])
		} else {
			clear(part)
		}
		n += len(part)
	}
	return n, err
}

func (c *content) write(p []byte, off int64) {
	for len(p) > 0 {
		if index := off / pageSize; c.lastPage == nil || c.lastIndex != index {
			c.lastPage, c.lastIndex = c.ensurePage(index), index
		}
		n := copy(c.lastPage[off%pageSize:], p)
		p, off = p[n:], off+int64(n)
		c.size = max(c.size, off)
	}
}

func (c *content) ensurePage(index int64) []byte {
	if c.pages == nil {
		c.pages = map[int64][]byte{}
	}
	page := c.pages[index]
	if page == nil {
		page = make([]byte, pageSize)
		c.pages[index] = page
	}
	return page
}

func (c *content) truncate(size int64) {
	if size < c.size {
		c.lastPage = nil
		for index, page := range c.pages {
			if kept := size - index*pageSize; kept <= 0 {
				delete(c.pages, index)
			} else if kept < pageSize {
				clear(page[kept:])
			}
		}
	}
	c.size = size
}

func (c *content) equal(other *content) bool {
	return c.size == other.size && c.pagesMatch(other) && other.pagesMatch(c)
}

// pagesMatch reports whether other has the same bytes wherever c has no hole.
func (c *content) pagesMatch(other *content) bool {
	var hole [pageSize]byte
	for index, page := range c.pages {
		want := other.pages[index]
		if want == nil {
			want = hole[:]
		}
		if !bytes.Equal(page, want) {
			return false
		}
	}
	return true
}

func (c *content) clone() content {
	copied := content{size: c.size}
	for index, page := range c.pages {
		copy(copied.ensurePage(index), page)
	}
	return copied
}
