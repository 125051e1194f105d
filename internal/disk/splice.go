package disk

import (
	"io"
	"os"
)

// A Splicer is a File that can put its pages into a pipe without copying them.
type Splicer interface {
	// Splice is Read, of up to limit bytes, into the write end of an empty pipe. It waits for the
	// disk, so that whoever empties the pipe need not. Its errors are io.EOF, and errors.ErrUnsupported
	// in every case that only Read can judge.
	Splice(pipe *os.File, limit int) (int, error)
}

// A SpliceSource is a *loopfs.File as loopnet.Copy uses it. Its methods suspend the
// running task and take their turn among the file's calls, as Read does.
type SpliceSource interface {
	Splicer
	io.ReadSeeker
}

// AsSpliceSource returns nil unless r is a *loopfs.File whose File is a Splicer. Package
// loopfs sets it, so that it need export nothing for this, and loopnet need not link it.
var AsSpliceSource = func(r io.Reader) SpliceSource { return nil }
