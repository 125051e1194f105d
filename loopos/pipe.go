package loopos

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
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
	if errors.Is(err, loop.ErrClosed) { // a released child runs on, and a closed pipe would kill it
		_, _ = io.Copy(io.Discard, &outputReader{pipe: p.parentEnd})
	}
	p.parentEnd.Close()
	p.done <- err
}

// finishInput ends the copying to a child that has exited, and returns its error.
func (p *pipe) finishInput(delay time.Duration) error {
	p.parentEnd.Close() // interrupts a write, but nothing can interrupt src
	elapsed, stop := realtime.After(delay)
	defer stop()
	select {
	case err := <-p.done:
		return err
	case <-elapsed:
		return fmt.Errorf("loopos: a Read of Stdin outlasted the child: %w", exec.ErrWaitDelay)
	}
}

// stopWaiting has the copying of output end with what the pipe holds.
func (p *pipe) stopWaiting() {
	_ = p.parentEnd.SetReadDeadline(time.Unix(1, 0)) // fails only if the copying is over
}

var errOutputHeld = fmt.Errorf("loopos: a descendant of the child still had its Stdout or Stderr open: %w", exec.ErrWaitDelay)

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

// An outputReader reads a pipe until its deadline, and then what is left in it.
// It returns io.EOF only if nobody can write any more.
type outputReader struct {
	pipe     *os.File
	leftover int // bytes read since the deadline
}

func (r *outputReader) Read(p []byte) (int, error) {
	n, err := r.pipe.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if r.leftover > maxLeftover {
		return 0, errOutputHeld
	}
	n, err = readWithoutWaiting(r.pipe, p)
	r.leftover += n
	return n, err
}

// readWithoutWaiting reads a non-blocking pipe, and returns errOutputHeld if it would have to wait.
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
	case err == nil:
		return 0, io.EOF
	case err == syscall.EAGAIN:
		return 0, errOutputHeld
	default:
		return 0, &os.PathError{Op: "read", Path: f.Name(), Err: err}
	}
}
