package disk

import (
	"io"
	"os"
)

// A Splicer is a File that can move its bytes to and from a pipe inside the kernel.
type Splicer interface {
	// Splice is Read, of up to limit bytes, into the write end of an empty pipe. It waits for the
	// disk, so that whoever empties the pipe need not. Its errors are io.EOF, and errors.ErrUnsupported
	// in every case that only Read can judge.
	Splice(pipe *os.File, limit int) (int, error)
	// SpliceFrom is Write of the size bytes that are at the read end of a pipe. It returns
	// how many it took. Only a Write of the rest can tell why those are too few.
	SpliceFrom(pipe *os.File, size int) int
}

// A SpliceFile is a file as loopnet.Copy uses it. The methods of one that is a *loopfs.File
// suspend the running task and take their turn among the file's calls, as Read does.
type SpliceFile interface {
	Splicer
	io.ReadWriteSeeker
}

// SpliceOSFile returns nil on a system that has no splice. The file's methods block.
func SpliceOSFile(f *os.File) SpliceFile {
	file, _ := File(&osFile{File: f}).(SpliceFile)
	return file
}

// AsSpliceFile returns nil unless end is a *loopfs.File whose File is a Splicer. Package
// loopfs sets it, so that it need export nothing for this, and loopnet need not link it.
var AsSpliceFile = func(end any) SpliceFile { return nil }
