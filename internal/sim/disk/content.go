package disk

import (
	"bytes"
	"io"
)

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
