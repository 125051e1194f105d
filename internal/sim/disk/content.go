package disk

import (
	"bytes"
	"io"
	"iter"
	"maps"

	"github.com/tickloop/tickloop/internal/container"
)

// pageSize is the unit in which a file's bytes are cached.
const pageSize = 4096

// maxSparePages bounds the pages that a Disk keeps for reuse.
const maxSparePages = 16

// A page is up to pageSize bytes of a file. Contents share it until one of them writes to it.
type page struct {
	bytes []byte // up to the last one that was written; the rest are zero
	users int
}

// A content is the bytes of a file. A hole takes no memory, so no call's cost depends
// on its offset. All bytes from size on are zero.
type content struct {
	pages     map[int64]*page
	size      int64
	allocated int64 // the sum of the pages' lengths, which is the space that it takes on the disk
	spare     *container.FreeList[*page]
}

// split yields the offset and the bytes of each part of p, placed at off, that lies within one unit.
func split(p []byte, off, unit int64) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		for len(p) > 0 {
			n := min(int64(len(p)), unit-off%unit)
			if !yield(off, p[:n]) {
				return
			}
			p, off = p[n:], off+n
		}
	}
}

// bytesOf returns the bytes of a page, which must not be changed. A hole has none.
func (c *content) bytesOf(index int64) []byte {
	if pg := c.pages[index]; pg != nil {
		return pg.bytes
	}
	return nil
}

// ReadAt implements io.ReaderAt, for an offset that is not negative.
func (c *content) ReadAt(p []byte, off int64) (n int, err error) {
	if left := max(c.size-off, 0); left < int64(len(p)) {
		p, err = p[:left], io.EOF
	}
	for at, part := range split(p, off, pageSize) {
		held := c.bytesOf(at / pageSize)
		copied := copy(part, held[min(int(at%pageSize), len(held)):])
		clear(part[copied:])
	}
	return len(p), err
}

// fit returns how much of p can be written at off, if that may allocate only room bytes.
func (c *content) fit(p []byte, off, room int64) int {
	if int64(len(p))+pageSize <= room {
		return len(p)
	}
	for at, part := range split(p, off, pageSize) {
		room -= max(at%pageSize+int64(len(part)-len(c.bytesOf(at/pageSize))), 0)
		if room < 0 {
			return int(at - off + max(int64(len(part))+room, 0))
		}
	}
	return len(p)
}

func (c *content) write(p []byte, off int64) {
	for at, part := range split(p, off, pageSize) {
		pg, start := c.writablePage(at/pageSize), int(at%pageSize)
		if held, end := len(pg.bytes), start+len(part); end > held {
			pg.bytes = pg.bytes[:end]
			clear(pg.bytes[held:max(start, held)])
			c.allocated += int64(end - held)
		}
		copy(pg.bytes[start:], part)
		c.size = max(c.size, at+int64(len(part)))
	}
}

// writablePage returns a page that no other content uses.
func (c *content) writablePage(index int64) *page {
	old := c.pages[index]
	if old != nil && old.users == 1 {
		return old
	}
	pg, ok := c.spare.Get()
	if !ok {
		pg = &page{bytes: make([]byte, 0, pageSize)}
	}
	pg.bytes = append(pg.bytes[:0], c.bytesOf(index)...)
	c.setPage(index, pg)
	return pg
}

// setPage replaces a page, or makes a hole of it if pg is nil.
func (c *content) setPage(index int64, pg *page) {
	if old := c.pages[index]; old != nil {
		c.allocated -= int64(len(old.bytes))
		old.users--
		if old.users == 0 {
			c.spare.Put(old, maxSparePages)
		}
	}
	if pg == nil {
		delete(c.pages, index)
		return
	}
	if c.pages == nil {
		c.pages = map[int64]*page{}
	}
	pg.users++
	c.pages[index] = pg
	c.allocated += int64(len(pg.bytes))
}

// pagesBetween yields, in any order, the index of each page that overlaps the bytes from start
// to end. It takes time in proportion to that range or to all the pages, whichever is less.
func (c *content) pagesBetween(start, end int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		first, last := start/pageSize, (end-1)/pageSize
		switch {
		case start >= end:
		case last-first < int64(len(c.pages)):
			for index := first; index <= last; index++ {
				if c.pages[index] != nil && !yield(index) {
					return
				}
			}
		default:
			for index := range c.pages {
				if first <= index && index <= last && !yield(index) {
					return
				}
			}
		}
	}
}

func (c *content) truncate(size int64) {
	for index := range c.pagesBetween(size, c.size) {
		if kept := size - index*pageSize; kept <= 0 {
			c.setPage(index, nil)
		} else if excess := int64(len(c.bytesOf(index))) - kept; excess > 0 {
			pg := c.writablePage(index)
			pg.bytes = pg.bytes[:kept]
			c.allocated -= excess
		}
	}
	c.size = size
}

// share saves memory, by using other's pages from start to end wherever they equal c's.
func (c *content) share(other *content, start, end int64) {
	for index := range c.pagesBetween(start, end) {
		if mine, theirs := c.pages[index], other.pages[index]; theirs != nil && theirs != mine && bytes.Equal(mine.bytes, theirs.bytes) {
			c.setPage(index, theirs)
		}
	}
}

func (c *content) equal(other *content) bool {
	return c.size == other.size && c.pagesMatch(other) && other.pagesMatch(c)
}

// pagesMatch reports whether other has the same bytes wherever c has no hole.
func (c *content) pagesMatch(other *content) bool {
	for index, pg := range c.pages {
		if !bytes.Equal(trimZeros(pg.bytes), trimZeros(other.bytesOf(index))) {
			return false
		}
	}
	return true
}

func trimZeros(p []byte) []byte { return bytes.TrimRight(p, "\x00") }

// clone returns a copy, which shares c's pages.
func (c *content) clone() content {
	copied := *c
	copied.pages = maps.Clone(c.pages)
	for _, pg := range c.pages {
		pg.users++
	}
	return copied
}

// replace gives up c's pages, and takes over other's.
func (c *content) replace(other content) {
	c.truncate(0)
	*c = other
}
