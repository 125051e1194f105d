package loophttp

import (
	"io"
	"net/http"
)

// maxDiscard is how much of a body that its handler has left is read, so that the connection can be used again.
const maxDiscard = 256 << 10

// A requestBody is the body of a served request.
type requestBody struct {
	body
	reply           *response
	length          int64 // -1 if it is chunked
	expectsContinue bool
	handlerIsDone   bool // the handler has closed it, or has read all that there was
}

func (b *requestBody) Read(p []byte) (int, error) {
	w := b.reply
	t, err := runningTask(w.conn.server.loop, w.conn.server.inner)
	if err != nil {
		return 0, err
	}
	if w.owesContinue && !b.closed {
		w.owesContinue = false
		_ = w.conn.send([]byte("HTTP/1.1 100 Continue\r\n\r\n")) // the read finds any failure
	}
	w.beginClientWait(t)
	defer w.endClientWait(t)
	n, err := b.readOn(t, p)
	b.handlerIsDone = b.handlerIsDone || err != nil
	return n, err
}

// Close never waits. The server discards the rest when it needs to.
func (b *requestBody) Close() error {
	callOnLoop(b.reply.conn.server.inner, func() {
		if !b.closed { // or else a read that is waiting is the server's own
			b.handlerIsDone = true
			b.close()
		}
	})
	return nil
}

// worthDiscarding reports whether reading on may bring the connection to the next request at little cost.
func (b *requestBody) worthDiscarding() bool { return b.end == nil && b.length-b.read < maxDiscard }

// discard closes the body, and reads its rest if that is short. It may suspend the running task.
func (b *requestBody) discard() {
	b.close()
	if !b.worthDiscarding() {
		return
	}
	if _, err := io.CopyN(io.Discard, readerFunc(b.readSource), maxDiscard+1); err == nil {
		b.interrupt(http.ErrBodyReadAfterClose)
	}
}

// leavesConnUsable reports whether all the body has been read, or still may be.
func (b *requestBody) leavesConnUsable() bool {
	if b.end == io.ErrUnexpectedEOF && b.length > 0 && !b.expectsContinue && b.handlerIsDone {
		return true // as net/http has it; the input has ended, so the connection closes in any case
	}
	return b.end == io.EOF || b.end == nil && !b.expectsContinue && (b.reply.fullDuplex || b.worthDiscarding())
}
