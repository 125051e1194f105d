package loopos

import (
	"bytes"
	"io"
	"slices"
	"sync"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/loop"
)

const (
	maxLine         = 1 << 20
	maxBacklog      = 256 << 10 // bytes written that the loop has yet to take
	maxLinesPerTurn = 128
	// maxBlock bounds the short lines that share an allocation, and so what one that is kept holds on to.
	maxBlock = 1 << 10
	// maxClosingBacklog is room for what a child has left in its two pipes when a closing loop kills it.
	maxClosingBacklog = 3 * maxLeftover
)

// Lines returns a writer for a command's Stdout or Stderr that calls fn on the
// loop with each line, without its "\n" or "\r\n". Every line is delivered before
// [Process.Wait] returns, even a last one with no newline. The slice is fn's to keep.
//
// Each stream of a child delivers at most 128 lines in a turn of the loop. A line of
// more than 1 MiB comes in pieces of that size. Once 256 KiB are waiting behind the
// lines being delivered, Write waits and so holds the child back; the loop itself
// must not call it.
//
// Several children may share the writer, and their lines stay whole. Behind a
// wrapper such as [io.MultiWriter] it cannot tell where a child's output ends:
// there, deliver an unfinished line by closing it, as an [io.Closer].
func Lines(l *loop.Loop, fn func(line []byte)) io.Writer {
	misuse.MustHaveFunc("loopos: Lines", fn != nil)
	return newLineWriter(l, childrenOf(l), nil, fn)
}

// A lineWriter copies what is written into blocks, on the writer's goroutine. A block is whole lines
// with their endings, or else one line or piece that has none. The loop takes all the blocks that
// are there as a batch, and delivers that over as many turns as it needs.
type lineWriter struct {
	loop     *loop.Loop
	children *childSet
	child    *streams // whose output this is; nil for the writer that Lines returned
	fn       func(line []byte)
	notify   func() // has deliver run on the loop

	// These belong to the loop.
	batch     [][]byte
	delivered int // blocks, since the start
	waiters   container.Queue[lineWaiter]
	node      *container.Node[*lineWriter] // in children.delivering, or nil

	mu      sync.Mutex
	partial []byte
	blocks  [][]byte
	backlog int
	taken   chan struct{} // closed when the loop next takes the blocks; nil unless a Write waits
}

// A lineWaiter is a function to call once that many blocks have been delivered.
type lineWaiter struct {
	blocks int
	fn     func()
}

func newLineWriter(l *loop.Loop, children *childSet, child *streams, fn func([]byte)) *lineWriter {
	w := &lineWriter{loop: l, children: children, child: child, fn: fn}
	w.notify = l.Notice(w.deliver)
	return w
}

// forChild returns a writer for one child alone, which keeps its unfinished line apart from those of others.
func (w *lineWriter) forChild(child *streams) *lineWriter {
	return newLineWriter(w.loop, w.children, child, w.fn)
}

// Write fails only if it would have to wait for a loop that is closed.
func (w *lineWriter) Write(p []byte) (int, error) {
	for limit := maxBacklog; ; {
		taken := w.tryWrite(p, limit)
		if taken == nil {
			w.notify()
			return len(p), nil
		}
		select {
		case <-taken:
		case <-w.children.closed:
			if !w.children.reaping.Load() || limit > maxBacklog {
				return 0, loop.ErrClosed
			}
			limit += maxClosingBacklog
		}
	}
}

// tryWrite takes p, or else returns what to wait for.
func (w *lineWriter) tryWrite(p []byte, limit int) (taken <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.backlog >= limit {
		if w.taken == nil {
			w.taken = make(chan struct{})
		}
		return w.taken
	}
	w.backlog += len(p)
	for len(p) > 0 {
		n := bytes.IndexByte(p, '\n') + 1
		if n == 0 {
			n = len(p)
		} else if n < maxBlock && len(w.partial) == 0 {
			n = bytes.LastIndexByte(p[:min(len(p), maxBlock)], '\n') + 1
		}
		w.add(p[:n])
		p = p[n:]
	}
	return nil
}

// add takes either more of the unfinished line, or whole lines that fit in a block.
func (w *lineWriter) add(p []byte) {
	block := append(w.partial, p...)
	text, ended := bytes.CutSuffix(block, []byte("\n"))
	text = bytes.TrimSuffix(text, []byte("\r")) // which may yet turn out to be half of "\r\n"
	for len(text) > maxLine {
		w.blocks = append(w.blocks, block[:maxLine])
		text, block = text[maxLine:], block[maxLine:]
	}
	w.partial = block
	if ended {
		w.blocks, w.partial = append(w.blocks, block), nil
	}
}

// Close delivers the unfinished line, if there is one.
func (w *lineWriter) Close() error {
	w.mu.Lock()
	for len(w.partial) > 0 {
		n := min(len(w.partial), maxLine)
		w.blocks, w.partial = append(w.blocks, w.partial[:n]), w.partial[n:]
	}
	w.partial = nil
	w.mu.Unlock()
	w.notify()
	return nil
}

// deliver hands fn one turn's share of the lines, or all of them if the loop is about to close.
func (w *lineWriter) deliver() {
	defer w.endTurn() // even if fn calls runtime.Goexit
	closing := isClosed(w.children.closed)
	for count := 0; (count < maxLinesPerTurn || closing) && w.hasLines(); count++ {
		w.call(w.nextLine())
	}
}

// nextLine takes a line from the batch. It has no spare capacity, so appending to it spoils no other.
func (w *lineWriter) nextLine() []byte {
	line, rest := w.batch[0], []byte(nil)
	if end := bytes.IndexByte(line, '\n'); end >= 0 {
		line, rest = bytes.TrimSuffix(line[:end], []byte("\r")), line[end+1:]
	}
	w.batch[0] = rest
	if len(rest) == 0 {
		w.batch[0], w.batch = nil, w.batch[1:]
		w.delivered++
	}
	return slices.Clip(line)
}

// hasLines reports whether the batch has a line, after taking the next batch if it had none.
func (w *lineWriter) hasLines() bool {
	if len(w.batch) == 0 {
		w.takeBatch()
	}
	return len(w.batch) > 0
}

func (w *lineWriter) takeBatch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.taken != nil {
		close(w.taken)
	}
	w.batch, w.blocks, w.backlog, w.taken = w.blocks, nil, 0, nil
}

// endTurn calls the waiters whose lines have been delivered, and asks for another turn if lines are left.
func (w *lineWriter) endTurn() {
	if w.hasLines() {
		if w.node == nil {
			w.node = w.children.delivering.Add(w)
		}
		w.notify()
	} else if w.node != nil {
		w.children.delivering.Remove(w.node)
		w.node = nil
	}
	for w.waiters.Len() > 0 && w.waiters.At(0).blocks <= w.delivered {
		w.waiters.Pop().fn()
	}
}

// afterDelivery calls fn once the lines written so far have been delivered. Some must be left.
func (w *lineWriter) afterDelivery(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiters.Push(lineWaiter{w.delivered + len(w.batch) + len(w.blocks), fn})
}

// call keeps a panic from costing the lines that follow.
func (w *lineWriter) call(line []byte) {
	defer func() {
		if value := recover(); value != nil {
			w.loop.Report(loop.NewPanicError(value))
		}
	}()
	w.children.inner.NoteUserCode(w.fn)
	w.fn(line)
}
