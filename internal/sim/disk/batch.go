package disk

import (
	"bytes"
	"iter"
	"math/rand/v2"
)

// sectorSize is the unit in which a disk may store writes out of order.
const sectorSize = 512

// A batch is a run of one file's changes, on their way to the disk.
type batch struct {
	changes []dataChange
	cached  *content // has the bytes of the writes that are not saved
}

// sectorsOf yields the offset and the bytes of each sector's part of a write.
func (b batch) sectorsOf(c dataChange) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		for off := c.offset; off < c.end(); {
			p := b.bytesAt(c, off)
			p = p[:min(int64(len(p)), sectorSize-off%sectorSize)]
			if !yield(off, p) {
				return
			}
			off += int64(len(p))
		}
	}
}

// bytesAt returns one or more of the bytes of the write c, from the file's offset off.
func (b batch) bytesAt(c dataChange, off int64) []byte {
	if c.saved != nil {
		return c.saved[off-c.offset:]
	}
	p := b.cached.bytesOf(off / pageSize)[off%pageSize:]
	return p[:min(int64(len(p)), c.end()-off)]
}

func (b batch) finalSize() int64 { return b.changes[len(b.changes)-1].sizeAfter }

func (b batch) applyTo(to *content) {
	for _, c := range b.changes {
		b.apply(c, c.length, to)
	}
}

// apply makes one change. Of a write it makes only the first n bytes.
func (b batch) apply(c dataChange, n int, to *content) {
	if c.isTruncation() {
		to.truncate(c.sizeAfter)
	}
	for off, end := c.offset, c.offset+int64(n); off < end; {
		p := b.bytesAt(c, off)
		p = p[:min(int64(len(p)), end-off)]
		if pg := b.cached.pages.at(off / pageSize); len(p) == pageSize && off%pageSize == 0 && pg != nil && bytes.Equal(p, pg.bytes) {
			to.adopt(off/pageSize, pg) // so that a large write needs no second copy
		} else {
			to.write(p, off)
		}
		off += int64(len(p))
	}
}

// A tearing says which of the less obvious things happened to a batch.
type tearing struct{ overtaken, middleVersion, garbage, reused bool }

// tear applies as much of b, which is not empty, as an interrupted disk might have stored.
func (b batch) tear(to *content, freed *freedBlocks, r *rand.Rand) (how tearing) {
	b, how.overtaken = b.applySynced(to, r)
	if len(b.changes) == 0 {
		return how
	}
	oldSize := to.size
	switch r.IntN(6) {
	case 0: // all is lost
		return how
	case 1:
		b.applyTo(to)
		return how
	case 2, 3:
		b.applyPrefix(to, r)
	default:
		how.middleVersion = b.applySectors(to, r)
	}
	if r.IntN(2) == 0 {
		b.exposeStaleBlocks(to, oldSize, freed, r, &how)
	}
	return how
}

// applySynced applies the changes up to the last that O_SYNC has made durable, and
// returns those after it. The other writes among them may lose any of their sectors.
func (b batch) applySynced(to *content, r *rand.Rand) (rest batch, lost bool) {
	n := len(b.changes)
	for n > 0 && !b.changes[n-1].synced {
		n--
	}
	if n == 0 {
		return b, false
	}
	versions := drawVersions(r, n)
	for i, c := range b.changes[:n] {
		if c.synced || c.isTruncation() {
			b.apply(c, c.length, to)
			continue
		}
		for off, p := range b.sectorsOf(c) {
			if i < versions(off) {
				to.write(p, off)
			} else {
				lost = true
			}
		}
	}
	return batch{b.changes[n:], b.cached}, lost
}

// applyPrefix applies the changes in order, and stops at any byte of any of them.
func (b batch) applyPrefix(to *content, r *rand.Rand) {
	whole := r.IntN(len(b.changes))
	batch{b.changes[:whole], b.cached}.applyTo(to)
	last := b.changes[whole]
	b.apply(last, r.IntN(last.length+1), to)
	if final := b.finalSize(); final > to.size { // the size may have been stored before the bytes
		to.truncate(drawSize(to.size, final, r))
	}
}

// applySectors gives each sector the bytes that it had after none, some or all of the
// changes. It reports whether one got some of its writes and not the others.
func (b batch) applySectors(to *content, r *rand.Rand) (middleVersion bool) {
	oldSize, final := to.size, b.finalSize()
	versions, written := drawVersions(r, len(b.changes)), map[int64]bool{}
	for i, c := range b.changes {
		if c.isTruncation() {
			clearSectors(to, c.sizeAfter, final, func(off int64) bool { return i < versions(off) })
		}
		for off, p := range b.sectorsOf(c) {
			switch {
			case off >= final:
			case i < versions(off):
				to.write(p[:min(int64(len(p)), final-off)], off)
				written[off/sectorSize] = true
			case written[off/sectorSize]:
				middleVersion = true
			}
		}
	}
	to.truncate(drawSize(oldSize, final, r))
	return middleVersion
}

// clearSectors zeroes the bytes from start to end that lie in a chosen sector.
func clearSectors(c *content, start, end int64, chosen func(off int64) bool) {
	for index, pg := range c.pages.between(start, end) {
		base, held := index*pageSize, int64(len(pg.bytes))
		for at := int64(0); at < held; at += sectorSize {
			if from, to := max(at, start-base), min(at+sectorSize, end-base, held); from < to && chosen(base+at) {
				clear(c.writablePage(index).bytes[from:to])
			}
		}
	}
}

// drawVersions returns a function that says how many of n changes the sector at an
// offset has stored. Few sectors, about half or most have any. They go singly or
// in whole pages. An answer does not depend on the order of the questions.
func drawVersions(r *rand.Rand, n int) func(off int64) int {
	seed, eighths := r.Uint64(), [...]uint64{1, 4, 4, 7}[r.IntN(4)]
	unit, middles := [...]int64{sectorSize, sectorSize, pageSize}[r.IntN(3)], r.IntN(2) == 0
	return func(off int64) int {
		switch draw := rand.NewPCG(seed, uint64(off/unit)).Uint64(); {
		case draw%8 >= eighths:
			return 0
		case middles && draw&8 == 0:
			return 1 + int(draw>>4%uint64(n))
		default:
			return n
		}
	}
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
