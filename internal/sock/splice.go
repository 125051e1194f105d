package sock

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// SplicePipeSize is the capacity that a SplicePipe asks for. It is the most that Linux grants by default.
const SplicePipeSize = 1 << 20

// Native is implemented by a Stream that has a kernel descriptor.
type Native interface {
	// Descriptor returns it. The stream still owns it.
	Descriptor() int
}

// A Splicer is a Stream whose bytes can move without passing through user space.
//
// Its methods return errors.ErrUnsupported, having moved nothing, in every case that
// only Read or Write can judge. Their other errors are those of the stream itself.
type Splicer interface {
	// SpliceTo is Read, of up to limit bytes, into an empty pipe. It returns 0 and nil
	// if it found none. Only a Read can tell why, since splice also stops at urgent data.
	SpliceTo(p *SplicePipe, limit int) (int, error)
	// SpliceFrom is Write of what p holds. The bytes that it does not take stay in p.
	SpliceFrom(p *SplicePipe) (int, error)
	// SendFile is Write of the next size bytes of a regular file, whose offset it advances.
	SendFile(file, size int) (int, error)
}

// A SplicePipe holds bytes in the kernel, on their way from one descriptor to another.
type SplicePipe struct {
	r, w     *os.File
	rfd, wfd int
	held     int
}

// Len returns the number of bytes in p. It is zero for nil.
func (p *SplicePipe) Len() int {
	if p == nil {
		return 0
	}
	return p.held
}

// Fill has splice add bytes through the write end. Another goroutine may go
// on using that file after p is closed, and will not reach a reused descriptor.
func (p *SplicePipe) Fill(splice func(w *os.File) (int, error)) error {
	n, err := splice(p.w)
	p.held += n
	return err
}

// Drain has splice take bytes through the read end, which it may keep as Fill's does.
func (p *SplicePipe) Drain(splice func(r *os.File, size int) int) int {
	n := splice(p.r, p.held)
	p.held -= n
	return n
}

// TakeAll empties p and returns what it held.
func (p *SplicePipe) TakeAll() ([]byte, error) {
	data := make([]byte, p.held)
	n, err := io.ReadFull(p.r, data)
	p.held -= n
	return data[:n], err
}

// Close drops what p holds.
func (p *SplicePipe) Close() error { return errors.Join(p.r.Close(), p.w.Close()) }

// Descriptor implements Native.
func (d *descriptor) Descriptor() int { return d.fd() }

// SpliceTo implements Splicer.
func (d *descriptor) SpliceTo(p *SplicePipe, limit int) (int, error) {
	n, err := streamResult(d.splice(d.fd(), p.wfd, limit))
	if p.held += n; err == unix.EAGAIN {
		return 0, nil
	}
	d.noteResult(err)
	return n, err
}

// SpliceFrom implements Splicer.
func (d *descriptor) SpliceFrom(p *SplicePipe) (int, error) {
	n, err := d.writeResult(d.splice(p.rfd, d.fd(), p.held))
	p.held -= n
	return n, err
}

// SendFile implements Splicer.
func (d *descriptor) SendFile(file, size int) (int, error) {
	return d.writeResult(sendfile(d.fd(), file, size))
}

func (d *descriptor) writeResult(n int, err error) (int, error) {
	if n == 0 && err == nil { // the source has ended early
		return 0, errors.ErrUnsupported
	}
	d.noteResult(err)
	return streamResult(n, err)
}

// streamResult keeps the errors that describe a connection, since the kernel reports those only
// once. Any other may be about either descriptor, and a Read or Write will meet it again if it matters.
func streamResult(n int, err error) (int, error) {
	switch err {
	case nil:
		return n, nil
	case unix.EAGAIN, unix.EPIPE, unix.ECONNRESET, unix.ECONNABORTED, unix.ECONNREFUSED, unix.ETIMEDOUT,
		unix.EHOSTUNREACH, unix.EHOSTDOWN, unix.ENETUNREACH, unix.ENETDOWN:
		return 0, err
	default:
		return 0, errors.ErrUnsupported
	}
}
