package loopfs

import (
	"io"
	"os"

	"github.com/tickloop/tickloop/internal/disk"
)

func init() { disk.AsSpliceSource = asSpliceSource }

// A spliceSource is a File with the method that loopnet.Copy needs.
type spliceSource struct{ *File }

func asSpliceSource(r io.Reader) disk.SpliceSource {
	if f, _ := r.(*File); f != nil {
		if _, ok := f.handle.(disk.Splicer); ok {
			return spliceSource{f}
		}
	}
	return nil
}

func (s spliceSource) Splice(pipe *os.File, limit int) (int, error) {
	r := s.call(&disk.Request{Op: disk.Splice, Pipe: pipe, Offset: int64(limit)})
	return int(r.N), r.Err
}
