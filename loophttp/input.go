package loophttp

import (
	"bufio"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	// maxReadAhead is how many bytes may wait for a reader before the connection is paused. One read may pass it.
	maxReadAhead = 32 << 10
	// maxPooledInput keeps the buffer of a huge head out of the pool.
	maxPooledInput = 256 << 10
)

var errHeadTooLarge = errors.New("loophttp: the message's head is too large")

// An input holds what a connection has received until a task reads it.
//
// The connection stays in callback style for its whole life. So it needs no task while it
// is idle, its end is noticed while nobody reads, and a request changes nothing in the poller.
type input struct {
	conn   *loopnet.Conn
	owner  inputOwner
	buffer *inputBuffer // nil between messages
	reader waiters

	end          error // follows the buffered bytes: io.EOF or a failure
	interruption error // fails every Read from now on
	paused       bool
}

// An inputOwner decides how a Read waits.
type inputOwner interface {
	// awaitInput calls input.wait on the running task, or says why it must not.
	awaitInput() error
}

// An inputBuffer is the part of an input that is pooled.
type inputBuffer struct {
	parser *bufio.Reader // what net/http reads from
	data   []byte
	next   int // the parser has been given data[:next]
	// While headLimit is positive a head is being read, which begins at data[head].
	head, headLimit int
}

var inputBuffers = sync.Pool{New: func() any { return &inputBuffer{parser: bufio.NewReader(nil)} }}

func (in *input) ensureBuffer() *inputBuffer {
	if in.buffer == nil {
		in.buffer = inputBuffers.Get().(*inputBuffer)
		in.buffer.parser.Reset(in)
	}
	return in.buffer
}

// release gives up the buffer and whatever it holds. After an interruption a
// task may have yet to leave the parser, so then the buffer is not reused.
func (in *input) release() {
	b := in.buffer
	in.buffer = nil
	if b != nil && in.interruption == nil && cap(b.data) <= maxPooledInput {
		b.parser.Reset(nil)
		*b = inputBuffer{parser: b.parser, data: b.data[:0]}
		inputBuffers.Put(b)
	}
}

// unparsed returns the bytes that the parser has not consumed.
func (in *input) unparsed() []byte {
	if in.buffer == nil {
		return nil
	}
	return in.buffer.data[in.buffer.consumed():]
}

func (b *inputBuffer) consumed() int { return b.next - b.parser.Buffered() }

// receive takes bytes from the connection.
func (in *input) receive(p []byte) {
	b := in.ensureBuffer()
	b.makeRoom()
	b.data = append(b.data, p...)
	if len(b.data)-b.next >= maxReadAhead {
		in.paused = true
		in.conn.PauseReading()
	}
	in.reader.WakeAll()
}

// finish records what follows the bytes, unless that is known already.
func (in *input) finish(end error) {
	if in.end == nil {
		in.end = end
	}
	in.reader.WakeAll()
}

// interrupt fails the Read that is waiting, and all later ones.
func (in *input) interrupt(cause error) {
	if in.interruption == nil {
		in.interruption = cause
	}
	in.reader.WakeAll()
}

func (in *input) wait(t *loop.Task, deadline time.Time) error { return park(t, &in.reader, deadline) }

// Read is for the parser. Any error but io.EOF stays in in.interruption, since the parser may hide it behind its own.
func (in *input) Read(p []byte) (int, error) {
	for b := in.buffer; in.interruption == nil; {
		switch {
		case b.headLimit > 0 && b.next-b.head >= b.headLimit:
			in.interrupt(errHeadTooLarge)
		case b.next < len(b.data):
			return in.take(p), nil
		case in.end == io.EOF:
			return 0, io.EOF
		case in.end != nil:
			in.interrupt(in.end)
		default:
			if err := in.owner.awaitInput(); err != nil {
				in.interrupt(err)
			}
		}
	}
	return 0, in.interruption
}

func (in *input) take(p []byte) int {
	b := in.buffer
	if b.headLimit > 0 {
		p = p[:min(len(p), b.headLimit-(b.next-b.head))]
	}
	n := copy(p, b.data[b.next:])
	b.next += n
	if len(b.data)-b.next < maxReadAhead {
		in.resume()
	}
	return n
}

func (in *input) resume() {
	if in.paused {
		in.paused = false
		in.conn.ResumeReading()
	}
}

// makeRoom drops the bytes that are no longer needed.
func (b *inputBuffer) makeRoom() {
	spent := b.consumed()
	if b.headLimit > 0 {
		spent = b.head
	}
	if spent > 0 {
		b.data = b.data[:copy(b.data, b.data[spent:])]
		b.next, b.head = b.next-spent, 0
	}
}

// skip drops the first n bytes of those that are unparsed, and takes the rest back from the parser.
func (in *input) skip(n int) {
	b := in.ensureBuffer()
	b.next = b.consumed() + n
	b.parser.Reset(in)
}

// beginHead returns the parser, which fails with errHeadTooLarge if it wants more than limit bytes before endHead.
func (in *input) beginHead(limit int) *bufio.Reader {
	in.skip(0)
	b := in.buffer
	b.head, b.headLimit = b.next, limit
	return b.parser
}

// endHead returns the bytes that were parsed since beginHead. They are valid until the task waits.
func (in *input) endHead() []byte {
	b := in.buffer
	b.headLimit = 0
	return b.data[b.head:b.consumed()]
}
