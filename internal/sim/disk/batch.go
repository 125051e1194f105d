package disk

import (
	"iter"
	"math/rand/v2"
)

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
		if whole--; whole < 0 {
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
