package loopos

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"reflect"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
)

const (
	// defaultWaitDelay is used when WaitDelay is zero.
	defaultWaitDelay = time.Second
	// maxOutputDelay bounds the wait for a child's descendants, which no cancellation cuts short.
	maxOutputDelay = time.Second
)

// streams copies between a child and those of its standard streams that are not
// files. Package exec would wait for every descendant to close the pipes, or with
// a WaitDelay drop what a slow writer had yet to take.
type streams struct {
	pipes     []*pipe
	waitDelay time.Duration
}

// startPiped is cmd.Start, except that this package copies the streams.
func startPiped(cmd *exec.Cmd) (*streams, error) {
	s := &streams{waitDelay: cmp.Or(cmd.WaitDelay, defaultWaitDelay)}
	stdin, stdout, stderr := cmd.Stdin, cmd.Stdout, cmd.Stderr
	err := s.redirect(cmd)
	if err == nil {
		err = cmd.Start()
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	for _, p := range s.pipes {
		p.childEnd.Close()
		if err != nil {
			p.parentEnd.Close()
		} else {
			go p.run()
		}
	}
	return s, err
}

// finish ends the copying once the child has exited, and returns exitErr or else the copying's
// first error. The descendants of a child that succeeded get a moment to finish its output.
func (s *streams) finish(exitErr error) error {
	var outputDelay time.Duration
	if exitErr == nil {
		outputDelay = min(s.waitDelay, maxOutputDelay)
	}
	stop := realtime.AfterFunc(outputDelay, func() {
		for _, p := range s.pipes {
			p.stopWaiting()
		}
	})
	defer stop()
	err := exitErr
	for _, p := range s.pipes {
		if p.dst != nil {
			err = cmp.Or(err, <-p.done)
		} else {
			err = cmp.Or(err, p.finishInput(s.waitDelay))
		}
	}
	return err
}

func (s *streams) redirect(cmd *exec.Cmd) (err error) {
	// Sharing a pipe keeps the order of the two streams, and the writer to one goroutine.
	shared := reflect.ValueOf(cmd.Stdout).Comparable() && cmd.Stdout == cmd.Stderr
	cmd.Stdout, err = s.output(cmd.Stdout)
	if err != nil {
		return err
	}
	if shared {
		cmd.Stderr = cmd.Stdout
	} else {
		cmd.Stderr, err = s.output(cmd.Stderr)
	}
	if err != nil {
		return err
	}
	cmd.Stdin, err = s.input(cmd.Stdin)
	return err
}

// output returns what the child should write to, in place of dst.
func (s *streams) output(dst io.Writer) (io.Writer, error) {
	if _, isFile := dst.(*os.File); isFile || dst == nil {
		return dst, nil
	}
	if lines, ok := dst.(*lineWriter); ok {
		dst = lines.forChild(s)
	}
	r, w, err := os.Pipe()
	if err == nil {
		s.pipes = append(s.pipes, &pipe{parentEnd: r, childEnd: w, dst: dst, done: make(chan error, 1)})
	}
	return w, err
}

// input returns what the child should read from, in place of src.
func (s *streams) input(src io.Reader) (io.Reader, error) {
	if _, isFile := src.(*os.File); isFile || src == nil {
		return src, nil
	}
	r, w, err := os.Pipe()
	if err == nil {
		s.pipes = append(s.pipes, &pipe{parentEnd: w, childEnd: r, src: src, done: make(chan error, 1)})
	}
	return r, err
}
