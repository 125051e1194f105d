package loophttp

import (
	"cmp"
	"io"
	"net/http"
	"sync"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

// A body lets tasks share one of net/http's. That one holds a sync.Mutex while it reads,
// so only one task may be inside it. Its Close would drain it, and is never called.
type body struct {
	in     *input
	source io.Reader
	turn   loopsync.Mutex
	read   int64
	end    error // io.EOF, or why no more can be read
	busy   bool  // a task is inside source
	closed bool
}

// readOn is Read for the running task.
func (b *body) readOn(t *loop.Task, p []byte) (int, error) {
	if err := b.refusal(); err != nil {
		return 0, err
	}
	if err := b.turn.Lock(t); err != nil {
		b.interrupt(err)
		return 0, err
	}
	defer b.turn.Unlock()
	if err := b.refusal(); err != nil {
		return 0, err
	}
	return b.readSource(p)
}

func (b *body) refusal() error {
	if b.closed {
		return http.ErrBodyReadAfterClose
	}
	return b.end
}

func (b *body) readSource(p []byte) (int, error) {
	b.busy = true
	n, err := b.source.Read(p)
	b.busy = false
	b.read += int64(n)
	if err != nil {
		b.end = cmp.Or(b.end, b.in.interruption, err)
	}
	return n, b.end
}

// interrupt ends the body with cause, unless it has ended. Its connection can then be read no further.
func (b *body) interrupt(cause error) {
	if b.end == nil {
		b.end = cause
		b.in.interrupt(cause)
	}
}

// close refuses later reads, and ends one that is waiting.
func (b *body) close() {
	if b.busy {
		b.interrupt(http.ErrBodyReadAfterClose)
	}
	b.closed = true
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

type copyBuffer [32 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// copyPooled is io.Copy for the ReadFrom method of w.
func copyPooled(w io.Writer, r io.Reader) (int64, error) {
	buf := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{w}, r, buf[:])
}
