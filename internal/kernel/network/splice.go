package network

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
)

// SplicePipeSize is the capacity that a SplicePipe asks for. It is the most that Linux grants by default.
const SplicePipeSize = 1 << 20

// A SplicePipe holds bytes in the kernel, on their way from one descriptor to another.
type SplicePipe struct {
	r, w int // the descriptors of its ends
	held int
}

// Len returns the number of bytes in p. It is zero for nil.
func (p *SplicePipe) Len() int {
	if p == nil {
		return 0
	}
	return p.held
}

// Fill moves up to limit bytes from src to p, which must be empty.
func (p *SplicePipe) Fill(src sock.Splicer, limit int) (int, error) {
	n, err := src.SpliceTo(p.w, limit)
	p.held += n
	return n, err
}

// Drain moves as much to dst as it takes, up to limit bytes.
func (p *SplicePipe) Drain(dst sock.Splicer, limit int) (int, error) {
	n, err := dst.SpliceFrom(p.r, min(p.held, limit))
	p.held -= n
	return n, err
}

// DrainToFile moves as much to a regular file as it takes, and may block as its Write
// would. Only a Write can tell why bytes are left.
func (p *SplicePipe) DrainToFile(file int) int {
	n := spliceToFile(p.r, file, p.held)
	p.held -= n
	return n
}

// TakeAll empties p and returns what it held.
func (p *SplicePipe) TakeAll() ([]byte, error) {
	data := make([]byte, p.held)
	n, err := unix.Read(p.r, data) // a read of a pipe takes all that is there, and so is never short
	n = max(n, 0)
	p.held -= n
	return data[:n], os.NewSyscallError("read", err)
}

// Close drops what p holds.
func (p *SplicePipe) Close() error { return errors.Join(unix.Close(p.r), unix.Close(p.w)) }

// Descriptor implements sock.Native.
func (d *descriptor) Descriptor() int { return d.fd() }

// SpliceTo implements sock.Splicer.
func (d *descriptor) SpliceTo(pipe, limit int) (int, error) {
	n, err := streamResult(d.splice(d.fd(), pipe, limit))
	if err == unix.EAGAIN {
		return 0, nil
	}
	d.noteResult(err)
	return n, err
}

// SpliceFrom implements sock.Splicer.
func (d *descriptor) SpliceFrom(pipe, size int) (int, error) {
	return d.writeResult(d.splice(pipe, d.fd(), size))
}

// SendFile implements sock.Splicer.
func (d *descriptor) SendFile(file, size int) (int, error) {
	d.ensureNonblocking()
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
