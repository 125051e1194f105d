package files

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Unsent implements disk.Sendable. The kernel sends a file's pages and not a copy, so a
// file that is open for writing sends none: its next Write would change what the peer gets.
func (c *pageCache) Unsent() int64 {
	if !c.sends || !c.findOffset() {
		return 0
	}
	return max(c.size-c.offset, 0)
}

// PrepareSend implements disk.Sendable.
func (c *pageCache) PrepareSend(size int) (fd int, ok bool) {
	if !c.sends || !c.findOffset() {
		return 0, false
	}
	start, end := c.offset, c.offset+int64(size)
	c.offset = unknownOffset
	return c.fd, c.canRead(start, end) && c.isLoaded(start, end)
}

// isLoaded reports whether the pages from start to end have their contents. Cachestat also
// counts those that the disk is still filling, for which sendfile would wait.
func (c *pageCache) isLoaded(start, end int64) bool {
	// To a process that could not write the file, mincore says that every page is loaded.
	// So it is also asked, once, about a page that the file does not have.
	if !c.mincoreWorks {
		c.mincoreWorks = slices.Equal(c.loadedPages(c.size+readAheadReach, c.size+readAheadReach+1), []byte{0})
		c.sends = c.mincoreWorks
	}
	pages := c.loadedPages(start, end)
	return c.mincoreWorks && pages != nil && !slices.ContainsFunc(pages, func(state byte) bool { return state&1 == 0 })
}

// loadedPages returns mincore's answer for the pages from start to end, or nil.
func (c *pageCache) loadedPages(start, end int64) []byte {
	start -= start % pageSize
	mapping, err := unix.Mmap(c.fd, start, int(end-start), unix.PROT_NONE, unix.MAP_SHARED)
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Munmap(mapping) }() // it fails only for what is not mapped
	pages := make([]byte, (end-start+pageSize-1)/pageSize)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapping[0])), uintptr(len(mapping)), uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		return nil
	}
	return pages
}
