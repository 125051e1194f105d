package loopfs

import (
	"os"

	"github.com/tickloop/tickloop/internal/disk"
)

func init() { disk.AsSpliceFile = asSpliceFile }

// A spliceFile is a File with the methods that loopnet.Copy needs.
type spliceFile struct{ *File }

func asSpliceFile(end any) disk.SpliceFile {
	if f, _ := end.(*File); f != nil {
		if _, ok := f.handle.(disk.Splicer); ok {
			return spliceFile{f}
		}
	}
	return nil
}

func (s spliceFile) Splice(pipe *os.File, limit int) (int, error) {
	r := s.call(&disk.Request{Op: disk.Splice, Pipe: pipe, Offset: int64(limit)})
	return int(r.N), r.Err
}

func (s spliceFile) SpliceFrom(pipe *os.File, size int) int {
	return int(s.call(&disk.Request{Op: disk.SpliceFrom, Pipe: pipe, Offset: int64(size)}).N)
}
