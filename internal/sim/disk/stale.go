package disk

import (
	"bytes"
	"math/rand/v2"
)

// freedPages is how many pages a Disk remembers of what its files have given up.
const freedPages = 16

// freedBlocks holds the latest durable bytes that truncations and removals have freed. Each
// keeps its offset, modulo freedPages pages, so that a log's old records line up with its new ones.
type freedBlocks struct{ slots content }

// add is called before c loses its bytes from start on.
func (f *freedBlocks) add(c *content, start int64) {
	first := start / pageSize
	for index := first; index < first+freedPages && max(start, index*pageSize) < c.size; index++ {
		if pg := c.pages.at(index); pg != nil {
			f.slots.setPage(index%freedPages, pg)
		}
	}
}

// byteAt reports false if nothing has been freed at off.
func (f *freedBlocks) byteAt(off int64) (b byte, ok bool) {
	if held := f.slots.bytesOf(off / pageSize % freedPages); off%pageSize < int64(len(held)) {
		return held[off%pageSize], true
	}
	return 0, false
}

// exposeStaleBlocks replaces the zeros of lost appends with what an earlier file might have left
// in their blocks. It touches only bytes that b has written past oldSize, or past one of
// its truncations, and notes in how whether there were any.
func (b batch) exposeStaleBlocks(to *content, oldSize int64, freed *freedBlocks, r *rand.Rand, how *tearing) {
	drawByte, reuses := drawGarbage(r), r.IntN(2) == 0
	buffer := make([]byte, sectorSize)
	for _, c := range b.changes {
		if c.isTruncation() {
			oldSize = min(oldSize, c.sizeAfter)
		}
		for off, p := range b.sectorsOf(c) {
			n, _ := to.ReadAt(buffer[:len(p)], off) // it is short at the end of the file
			stored := buffer[:n]
			from := max(int64(len(trimZeros(stored))), oldSize-off)
			if from >= int64(n) || bytes.Equal(stored, p[:n]) {
				continue
			}
			for i := from; i < int64(n); i++ {
				if old, ok := freed.byteAt(off + i); ok && reuses {
					stored[i], how.reused = old, true
				} else {
					stored[i], how.garbage = drawByte(), true
				}
			}
			to.write(stored[from:], off+from)
		}
	}
}

// garbageAlphabets look like text, and like small numbers, which pass for lengths and types.
var garbageAlphabets = []string{"0123456789abcdef \n", "\x00\x00\x00\x01\x02\x08"}

// drawGarbage returns a generator of one of garbageAlphabets, or of any bytes.
func drawGarbage(r *rand.Rand) func() byte {
	if r.IntN(2) == 0 {
		return func() byte { return byte(r.Uint32()) }
	}
	alphabet := garbageAlphabets[r.IntN(len(garbageAlphabets))]
	return func() byte { return alphabet[r.IntN(len(alphabet))] }
}
