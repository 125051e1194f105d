package loopos

import (
	"bytes"
	"io"
	"runtime/debug"
	"sync"

	"github.com/tickloop/tickloop/loop"
)

const (
	maxLine    = 1 << 20
	maxBacklog = 256 << 10 // bytes written that the loop has yet to take
)

// Lines returns a writer for a command's Stdout or Stderr that calls fn on the
// loop with each line, without its "\n" or "\r\n". Every line is delivered before
// [Process.Wait] returns, even a last one with no newline. The slice is fn's to keep.
//
// A line of more than 1 MiB comes in pieces of that size. Once the loop is 256 KiB
// behind, Write waits and so holds the child back; the loop itself must not call it.
//
// Several children may share the writer, and their lines stay whole. Behind a
// wrapper such as [io.MultiWriter] it cannot tell where a child's output ends:
// there, deliver an unfinished line by closing it, as an [io.Closer].
func Lines(l *loop.Loop, fn func(line []byte)) io.Writer {
	if fn == nil {
		panic("loopos: Lines with a nil function")
	}
	return newLineWriter(l, fn, childrenOf(l).closed)
}

type lineWriter struct {
	loop   *loop.Loop
	fn     func(line []byte)
	closed <-chan struct{} // closed when the loop closes
	notify func()

	mu      sync.Mutex
	partial []byte
	lines   [][]byte
	backlog int
	taken   chan struct{} // closed when the loop next takes the lines
}

func newLineWriter(l *loop.Loop, fn func([]byte), closed <-chan struct{}) *lineWriter {
	w := &lineWriter{loop: l, fn: fn, closed: closed, taken: make(chan struct{})}
	w.notify = l.Notice(w.deliver)
	return w
}

// copyFrom delivers all of one child's output, through a writer of its own.
func (w *lineWriter) copyFrom(r io.Reader) error {
	own := newLineWriter(w.loop, w.fn, w.closed)
	defer own.Close() //nolint:errcheck // it never fails
	_, err := io.Copy(own, r)
	return err
}

// Write fails only if it would have to wait for a loop that is closed.
func (w *lineWriter) Write(p []byte) (int, error) {
	for {
		taken := w.tryWrite(p)
		if taken == nil {
			w.notify()
			return len(p), nil
		}
		select {
		case <-taken:
		case <-w.closed:
			return 0, loop.ErrClosed
		}
	}
}

// tryWrite takes p, or else returns what to wait for.
func (w *lineWriter) tryWrite(p []byte) (taken <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.backlog >= maxBacklog {
		return w.taken
	}
	w.backlog += len(p)
	for piece := range bytes.Lines(p) {
		line, ended := bytes.CutSuffix(append(w.partial, piece...), []byte("\n"))
		text := bytes.TrimSuffix(line, []byte("\r")) // which may yet turn out to be half of "\r\n"
		for len(text) > maxLine {
			w.lines = append(w.lines, text[:maxLine:maxLine])
			text, line = text[maxLine:], line[maxLine:]
		}
		if w.partial = line; ended {
			w.lines, w.partial = append(w.lines, text), nil
		}
	}
	return nil
}

// Close delivers the unfinished line, if there is one.
func (w *lineWriter) Close() error {
	w.mu.Lock()
	for len(w.partial) > 0 {
		n := min(len(w.partial), maxLine)
		w.lines, w.partial = append(w.lines, w.partial[:n:n]), w.partial[n:]
	}
	w.partial = nil
	w.mu.Unlock()
	w.notify()
	return nil
}

func (w *lineWriter) deliver() {
	w.mu.Lock()
	lines := w.lines
	close(w.taken)
	w.lines, w.backlog, w.taken = nil, 0, make(chan struct{})
	w.mu.Unlock()
	for _, line := range lines {
		w.call(line)
	}
}

// call keeps a panic from costing the lines that follow.
func (w *lineWriter) call(line []byte) {
	defer func() {
		if value := recover(); value != nil {
			w.loop.Report(&loop.PanicError{Value: value, Stack: debug.Stack()})
		}
	}()
	w.fn(line)
}
