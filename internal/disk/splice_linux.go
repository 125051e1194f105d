package disk

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Splice implements Splicer. It takes only a regular file, whose bytes can be given back with Seek.
func (f *osFile) Splice(pipe *os.File, limit int) (n int, err error) {
	if !f.isRegular() {
		return 0, errors.ErrUnsupported
	}
	err = errors.ErrUnsupported
	withDescriptor(f.File, func(from int) {
		withDescriptor(pipe, func(to int) {
			switch moved, failure := unix.Splice(from, nil, to, nil, limit, unix.SPLICE_F_NONBLOCK); {
			case failure != nil:
			case moved == 0:
				err = io.EOF
			default:
				n, err = int(moved), nil
			}
		})
	})
	return n, err
}

// SpliceFrom implements Splicer. It takes only a regular file.
func (f *osFile) SpliceFrom(pipe *os.File, size int) (n int) {
	if !f.isRegular() {
		return 0
	}
	withDescriptor(f.File, func(to int) {
		withDescriptor(pipe, func(from int) {
			if moved, err := unix.Splice(from, nil, to, nil, size, unix.SPLICE_F_NONBLOCK); err == nil {
				n = int(moved)
			}
		})
	})
	return n
}

func (f *osFile) isRegular() bool {
	if !f.knownRegular {
		info, err := f.Stat()
		f.knownRegular = err == nil && info.Mode().IsRegular()
	}
	return f.knownRegular
}

// withDescriptor calls fn unless f is closed. The descriptor stays open until fn returns.
func withDescriptor(f *os.File, fn func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { fn(int(fd)) })
	}
}
