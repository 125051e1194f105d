package disk

import "io"

// A CachedFile is a File that the loop can use directly, as far as its contents are in memory.
// These methods neither wait for the disk nor start it. The file must be open, with no call in
// progress. A simulated file has none of them, so that other tasks run during each of its reads.
type CachedFile interface {
	// ReadAtCached fills p from off, and reports whether it did.
	ReadAtCached(p []byte, off int64) bool
	// ReadCached is Read. If it returns 0 and nil, only Read can do it.
	ReadCached(p []byte) (int, error)
	Sendable
}

// A Sendable is a file whose cached pages can be given to sendfile on the loop.
type Sendable interface {
	// Unsent returns the bytes between the file's offset and its end, or 0 if none can be sent.
	Unsent() int64
	// PrepareSend returns the file's descriptor if sendfile can take the next size bytes from it
	// now. The caller must be done with the descriptor before it suspends.
	PrepareSend(size int) (fd int, ok bool)
}

// Sendables is a local of a loop, through which loopfs offers its files to loopnet.Copy.
type Sendables struct {
	// Of returns nil unless r is one of the loop's files. It is nil until the loop has used loopfs.
	Of func(r io.Reader) Sendable
}
