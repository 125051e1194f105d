package disk

import (
	"bytes"
	"io"
	"iter"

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
	pages     pageTable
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
	if pg := c.pages.at(index); pg != nil {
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
		index, start := at/pageSize, int(at%pageSize)
		if old := c.pages.at(index); old != nil && old.users > 1 && len(part) == pageSize {
			c.setPage(index, c.newPage()) // none of its bytes is worth copying
		}
		pg := c.writablePage(index)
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
	if old := c.pages.at(index); old != nil && old.users == 1 {
		return old
	}
	pg := c.newPage()
	pg.bytes = append(pg.bytes, c.bytesOf(index)...)
	c.setPage(index, pg)
	return pg
}

// newPage returns an empty page with no user.
func (c *content) newPage() *page {
	if pg, ok := c.spare.Get(); ok {
		pg.bytes = pg.bytes[:0]
		return pg
	}
	return &page{bytes: make([]byte, 0, pageSize)}
}

// setPage replaces a page, or fills a hole.
func (c *content) setPage(index int64, pg *page) {
	pg.users++
	c.allocated += int64(len(pg.bytes))
	if old := c.pages.put(index, pg); old != nil {
		c.release(old)
	}
}

// release follows the removal of pg from c's pages.
func (c *content) release(pg *page) {
	c.allocated -= int64(len(pg.bytes))
	pg.users--
	if pg.users == 0 {
		c.spare.Put(pg, maxSparePages)
	}
}

func (c *content) truncate(size int64) {
	for index, pg := range c.pages.between(size, c.size) {
		if kept := size - index*pageSize; kept <= 0 {
			c.pages.remove(index)
			c.release(pg)
		} else if excess := int64(len(pg.bytes)) - kept; excess > 0 {
			pg = c.writablePage(index)
			pg.bytes = pg.bytes[:kept]
			c.allocated -= excess
		}
	}
	c.size = size
}

// adopt is write for a whole page, which c then shares with its other users.
func (c *content) adopt(index int64, pg *page) {
	c.setPage(index, pg)
	c.size = max(c.size, (index+1)*pageSize)
}

// share saves memory, by using other's pages from start to end wherever they equal c's.
func (c *content) share(other *content, start, end int64) {
	for index, mine := range c.pages.between(start, end) {
		if theirs := other.pages.at(index); theirs != nil && theirs != mine && bytes.Equal(mine.bytes, theirs.bytes) {
			c.setPage(index, theirs)
		}
	}
}

func (c *content) equal(other *content) bool {
	return c.size == other.size && c.pagesMatch(other) && other.pagesMatch(c)
}

// pagesMatch reports whether other has the same bytes wherever c has no hole.
func (c *content) pagesMatch(other *content) bool {
	for index, pg := range c.pages.between(0, c.size) {
		if mine, theirs := pg.bytes, other.bytesOf(index); !bytes.Equal(mine, theirs) && !bytes.Equal(trimZeros(mine), trimZeros(theirs)) {
			return false
		}
	}
	return true
}

func trimZeros(p []byte) []byte { return bytes.TrimRight(p, "\x00") }

// clone returns a copy, which shares c's pages.
func (c *content) clone() content {
	copied := *c
	copied.pages = c.pages.clone()
	for _, pg := range c.pages.between(0, c.size) {
		pg.users++
	}
	return copied
}

// replace gives up c's pages, and takes over other's.
func (c *content) replace(other content) {
	c.truncate(0)
	*c = other
}
