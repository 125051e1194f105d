package loopos

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// maxLeftover is the most that a pipe holds, unless root has enlarged it. Reading
// no more than that after the exit keeps a descendant that goes on writing from delaying Wait.
const maxLeftover = 1 << 20

// A pipe carries one of a child's standard streams.
type pipe struct {
	parentEnd, childEnd *os.File
	src                 io.Reader // set for Stdin
	dst                 io.Writer // set for Stdout and Stderr
	done                chan error
}

// run copies until the stream or the child has ended.
func (p *pipe) run() {
	var err error
	switch dst := p.dst.(type) {
	case nil:
		_, err = io.Copy(inputWriter{p.parentEnd}, p.src)
		if errors.Is(err, errStdinClosed) {
			err = nil
		}
	case *lineWriter:
		_, err = io.Copy(dst, &outputReader{pipe: p.parentEnd})
		_ = dst.Close() // it never fails
	default:
		_, err = io.Copy(dst, &outputReader{pipe: p.parentEnd})
	}
	p.parentEnd.Close()
	p.done <- err
}

// finish ends the copying once the child has exited, and returns its error.
func (p *pipe) finish(stdinDelay time.Duration) error {
	if p.dst != nil {
		_ = p.parentEnd.SetReadDeadline(time.Unix(1, 0)) // fails only if the copying is over
		return <-p.done
	}
	p.parentEnd.Close() // interrupts a write, but nothing can interrupt src
	select {
	case err := <-p.done:
		return err
	case <-time.After(stdinDelay):
		return fmt.Errorf("loopos: a Read of Stdin outlasted the child: %w", exec.ErrWaitDelay)
	}
}

var errStdinClosed = errors.New("the child takes no more input")

// An inputWriter tells a child that has stopped reading apart from a Stdin that failed.
type inputWriter struct{ pipe *os.File }

func (w inputWriter) Write(p []byte) (int, error) {
	n, err := w.pipe.Write(p)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, os.ErrClosed) {
		err = errStdinClosed
	}
	return n, err
}

// An outputReader reads a pipe until its deadline, which marks the child's exit,
// and then what is left in it.
type outputReader struct {
	pipe     *os.File
	leftover int // bytes read since the deadline
}

func (r *outputReader) Read(p []byte) (int, error) {
	n, err := r.pipe.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if r.leftover >= maxLeftover {
		return 0, io.EOF
	}
	n, err = readWithoutWaiting(r.pipe, p)
	r.leftover += n
	return n, err
}

// readWithoutWaiting reads a non-blocking file, and returns io.EOF if it is empty.
func readWithoutWaiting(f *os.File, p []byte) (n int, err error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), p) }); err != nil {
		return 0, err
	}
	switch {
	case n > 0:
		return n, nil
	case err == nil || err == syscall.EAGAIN:
		return 0, io.EOF
	default:
		return 0, &os.PathError{Op: "read", Path: f.Name(), Err: err}
	}
}
