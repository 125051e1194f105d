package loophttp

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
	"unsafe"

	"github.com/tickloop/tickloop/loop"
)

// holdSize is how much of a body is held back. If the whole body fits, the reply gets a Content-Length.
const holdSize = 2048

// maxHeadBody is how much a handler may write in reply to HEAD before the client's EOF
// cancels it. That body goes nowhere, so no reset would ever stop an endless one.
const maxHeadBody = 64 << 20

var errHandlerReturned = errors.New("loophttp: the handler has returned")

// A response is the http.ResponseWriter of one request. It is never reused, so a late call cannot reach another client.
type response struct {
	conn    *serverConn
	task    *loop.Task
	request *http.Request
	context requestContext
	body    *requestBody // nil if the request has none
	header  http.Header
	buffers *replyBuffers // from WriteHeader to the end of the reply
	framing

	readDeadline, writeDeadline time.Time
	unsent                      *[]byte // the rest of a task's long Write, which nothing may overtake
	longWrites                  int     // calls of writeThrough that have not returned
	failure                     error   // why the reply cannot be completed

	state        replyState
	completed    bool // the handler has returned, and was not cancelled
	awaitsClient bool // the handler's task is in a call of its body or writer
	owesContinue bool
	fullDuplex   bool
}

// A replyState says whose the reply is.
type replyState uint8

const (
	handling replyState = iota // the handler's. Next: either of the others.
	returned                   // the server's
	hijacked                   // nobody's: the handler has the connection
)

type replyBuffers struct {
	held   *bufio.Writer // of holdSize, in front of the framer
	fields output        // those that the server has no say in, as they were at WriteHeader
	declared
}

var replyBufferPool = sync.Pool{New: func() any { return &replyBuffers{held: bufio.NewWriterSize(nil, holdSize)} }}

func newResponse(c *serverConn, t *loop.Task, r *http.Request) *response {
	w := &response{conn: c, task: t, request: r, header: http.Header{}, framing: newFraming(r)}
	w.context.reply = w
	if r.Body != http.NoBody {
		w.owesContinue = w.http11 && listHas(first(r.Header["Expect"]), "100-continue")
		w.body = &requestBody{
			body:  body{in: &c.input, source: r.Body},
			reply: w, length: r.ContentLength, expectsContinue: w.owesContinue,
		}
		r.Body = w.body
	}
	return w
}

func (w *response) releaseBuffers() {
	b := w.buffers
	w.buffers = nil
	if b != nil && cap(b.fields) <= maxPiece {
		b.held.Reset(nil)
		b.fields, b.declared = b.fields[:0], declared{}
		replyBufferPool.Put(b)
	}
}

// misuse returns the error for a call that comes when the reply is no longer the handler's.
func (w *response) misuse() error {
	switch w.state {
	case returned:
		return errHandlerReturned
	case hijacked:
		return http.ErrHijacked
	default:
		return nil
	}
}

// refusal returns the reason why nothing can be written, or nil.
func (w *response) refusal() error {
	if w.state != handling {
		return w.misuse()
	}
	return w.outputError()
}

func (w *response) outputError() error {
	if w.failure != nil {
		return w.failure
	}
	return w.conn.sendErr
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	if w.state != handling || w.status != 0 {
		return
	}
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("loophttp: WriteHeader with the invalid status %d", status))
	}
	if !isInterim(status) {
		w.setStatus(status)
		return
	}
	w.owesContinue = w.owesContinue && status != http.StatusContinue
	t := w.conn.server.loop.Current()
	w.sendInterim(status)
	_ = w.awaitRoom(t) // the next Write returns any failure
}

// setStatus fixes the status and the header, unless that has been done.
func (w *response) setStatus(status int) {
	if w.status == 0 {
		w.owesContinue = false
		w.buffers = replyBufferPool.Get().(*replyBuffers)
		w.buffers.held.Reset((*framer)(w))
		w.recordHeader(status)
	}
}

// admit counts n bytes of the body, or says why they cannot be written.
func (w *response) admit(n int) error {
	if err := w.refusal(); err != nil {
		return err
	}
	w.setStatus(http.StatusOK)
	if n == 0 {
		return nil
	}
	if !hasBody(w.status) {
		return http.ErrBodyNotAllowed
	}
	w.written += int64(n)
	if w.length >= 0 && w.written > w.length {
		return http.ErrContentLength
	}
	return nil
}

func (w *response) canHold(n int) bool { return n <= w.buffers.held.Available() && w.longWrites == 0 }

func (w *response) Write(p []byte) (int, error) {
	if err := w.admit(len(p)); err != nil {
		return 0, err
	}
	if w.canHold(len(p)) {
		return w.buffers.held.Write(p)
	}
	return w.writeThrough(p)
}

func (w *response) WriteString(s string) (int, error) {
	if err := w.admit(len(s)); err != nil {
		return 0, err
	}
	if w.canHold(len(s)) {
		return w.buffers.held.WriteString(s)
	}
	return w.writeThrough(unsafe.Slice(unsafe.StringData(s), len(s))) // a copy would be held for as long as the client is slow
}

// ReadFrom saves io.Copy a buffer. Some middleware also offers Hijack only on a writer that has it.
func (w *response) ReadFrom(r io.Reader) (int64, error) { return copyPooled(w, r) }

// writeThrough sends p a piece at a time, as the client makes room. A callback cannot wait, so it queues all.
func (w *response) writeThrough(p []byte) (n int, err error) {
	t := w.conn.server.loop.Current()
	w.longWrites++
	defer func() {
		w.longWrites--
		if err != nil && w.state == handling {
			w.failure = cmp.Or(w.failure, err)
		}
	}()
	if err := w.awaitTurn(t); err != nil {
		return 0, err
	}
	rest := p
	w.unsent = &rest
	defer func() {
		if w.unsent == &rest {
			w.unsent = nil
		}
		w.conn.writers.WakeAll()
	}()
	for err == nil && len(rest) > 0 {
		size := min(len(rest), w.conn.pieceSize())
		size, err = w.buffers.held.Write(rest[:size])
		rest = rest[size:]
		if err == nil && len(rest) > 0 {
			err = w.awaitRoom(t)
		}
	}
	return len(p) - len(rest), err
}

// awaitTurn returns once the caller may send, after any Write that is in progress. For a callback t is nil.
func (w *response) awaitTurn(t *loop.Task) error {
	if t == nil {
		w.queueUnsent()
		return w.refusal()
	}
	if w.mustDiscardBody() {
		w.beginClientWait(t)
		w.body.discard()
		w.endClientWait(t)
	}
	err := w.awaitRoom(t)
	for err == nil && w.unsent != nil {
		w.beginClientWait(t)
		err = park(t, &w.conn.writers, w.writeDeadline)
		w.endClientWait(t)
		if err == nil {
			err = w.awaitRoom(t)
		}
	}
	return err
}

// queueUnsent completes a task's Write without waiting.
func (w *response) queueUnsent() {
	if w.unsent != nil {
		n, _ := w.buffers.held.Write(*w.unsent) // the error stays in w
		*w.unsent, w.unsent = (*w.unsent)[n:], nil
	}
}

// awaitRoom waits for the client, unless t is nil, and returns the reason why nothing more can be written.
func (w *response) awaitRoom(t *loop.Task) error {
	if t == nil || w.refusal() != nil {
		return w.refusal()
	}
	if !w.isHead || w.written <= maxHeadBody {
		w.beginClientWait(t)
		defer w.endClientWait(t)
	}
	err := w.conn.awaitRoom(t, &w.writeDeadline)
	return cmp.Or(w.refusal(), err)
}

// mustDiscardBody reports whether the request's body has to be read before the reply
// begins. Many clients read nothing until they have sent it all.
func (w *response) mustDiscardBody() bool {
	b := w.body
	return b != nil && !w.headSent && !w.fullDuplex && !b.busy && !b.expectsContinue && b.worthDiscarding() &&
		!w.closeRequested() && w.conn.state == open
}

func (w *response) Flush() { _ = w.FlushError() }

// FlushError is for http.ResponseController.
func (w *response) FlushError() error {
	s := w.conn.server
	if !s.inner.OnLoop() { // as on the timer of httputil.ReverseProxy
		return nil
	}
	if err := w.admit(0); err != nil {
		return err
	}
	if err := w.awaitTurn(s.loop.Current()); err != nil {
		return err
	}
	return w.flush()
}

// flush sends the head and what is held. It never waits.
func (w *response) flush() error {
	_ = w.buffers.held.Flush() // the error stays in w
	if !w.headSent {
		_, _ = (*framer)(w).Write(nil)
	}
	return w.outputError()
}

// flushIfBegun is for a proxy that has to wait for more of what it passes on.
func (w *response) flushIfBegun() {
	if w.status != 0 && w.refusal() == nil {
		_ = w.flush() // the next Write returns any failure
	}
}

// send passes p to the connection, unless the reply has failed.
func (w *response) send(p []byte) {
	if w.failure == nil && len(p) > 0 && hasPassed(w.conn.server.loop, w.writeDeadline) {
		w.failure = os.ErrDeadlineExceeded
	}
	if w.failure == nil {
		w.failure = w.conn.send(p)
	}
}

// finish ends the reply of a handler that has returned, and reports whether it is whole.
func (w *response) finish() bool {
	if w.longWrites > 0 || w.outputError() != nil {
		return false
	}
	w.setStatus(http.StatusOK)
	if w.mustDiscardBody() {
		w.body.discard()
	}
	if w.flush() != nil || w.sendEnd() != nil {
		return false
	}
	w.endsAtEOF = false
	if w.body != nil && w.conn.state == open {
		w.body.discard()
	}
	if w.body != nil && w.body.end != io.EOF || w.wrongLength() {
		w.conn.closeWhenDrained()
	}
	return true
}

// Hijack is for http.ResponseController.
func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c := w.conn
	c.server.inner.MustBeOnLoop()
	if err := w.refusal(); err != nil {
		return nil, nil, err
	}
	if w.status != 0 {
		w.queueUnsent()
		if err := w.flush(); err != nil {
			return nil, nil, err
		}
	}
	w.state, w.owesContinue = hijacked, false
	if w.body != nil {
		w.body.close()
	}
	c.detach()
	return c.conn, bufio.NewReadWriter(bufio.NewReader(c.conn), bufio.NewWriter(c.conn)), nil
}

// SetReadDeadline is for http.ResponseController. The time means what it does to a loopnet.Conn.
func (w *response) SetReadDeadline(when time.Time) error {
	return w.setDeadline(&w.readDeadline, when, &w.conn.reader)
}

// SetWriteDeadline is SetReadDeadline for the reply.
func (w *response) SetWriteDeadline(when time.Time) error {
	return w.setDeadline(&w.writeDeadline, when, &w.conn.writers)
}

func (w *response) setDeadline(deadline *time.Time, when time.Time, affected *waiters) error {
	w.conn.server.inner.MustBeOnLoop()
	if err := w.misuse(); err != nil {
		return err
	}
	*deadline = w.conn.view().OnLoopClock(when)
	affected.WakeAll()
	return nil
}

// EnableFullDuplex is for http.ResponseController.
func (w *response) EnableFullDuplex() error {
	w.fullDuplex = true
	return w.misuse()
}
