package loophttp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// An upload is the sending half of an exchange, and the writer that its request is written to.
type upload struct {
	conn    *loopnet.Conn
	task    *loop.Future[struct{}] // nil if the request has no body
	failure error                  // the connection's
	wrote   bool                   // the connection has taken a byte
	writing bool
	done    bool // the whole request has been written
}

var requestWriters = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}

func (u *upload) Write(p []byte) (int, error) {
	u.writing = true
	n, err := u.conn.Write(p)
	u.writing, u.wrote, u.failure = false, u.wrote || n > 0, err
	return n, err
}

// ReadFrom sends each part of a body as it comes, which a bufio.Writer alone would not.
func (u *upload) ReadFrom(r io.Reader) (int64, error) { return copyPooled(u, r) }

func (u *upload) cancel() {
	if u.task != nil {
		u.task.Cancel()
	}
}

func hasContent(body io.ReadCloser) bool { return body != nil && body != http.NoBody }

func closeBody(body io.ReadCloser) {
	if body != nil {
		_ = body.Close() // it has been read as far as it will be
	}
}

// sendRequest writes a request that has no body, or starts the task that writes one that has.
func (x *exchange) sendRequest() {
	x.upload.conn = x.conn.conn
	r := x.request.WithContext(context.Background()) // with no httptrace, and free to be changed
	r.Body = x.content
	if !hasContent(r.Body) {
		x.writeRequest(r, new(content))
		return
	}
	x.upload.task = x.loop.Go(func(t *loop.Task) error {
		defer func() {
			if !x.upload.done && x.upload.failure == nil { // the body has panicked, unless the exchange has ended
				x.interrupt(io.ErrUnexpectedEOF)
			}
		}()
		x.writeWithBody(t, r)
		return nil
	})
}

func (x *exchange) writeWithBody(t *loop.Task, r *http.Request) {
	body := &content{source: r.Body, closer: r.Body}
	defer closeBody(body) // unless Request.Write has
	if r.GetBody == nil || reflect.TypeOf(r.Body) != inMemoryBody {
		r.Body = body
	}
	if r.ContentLength > 0 || len(r.TransferEncoding) > 0 || !seldomHasBody(r.Method) {
		x.writeRequest(r, body)
		return
	}
	_ = t.Group(func(g *loop.Group) error { // writeRequest deals with every failure
		defer g.Cancel()
		body.probe(t, g, r)
		x.writeRequest(r, body)
		return nil
	})
}

// inMemoryBody is the type that http.NewRequest gives a body in memory. Request.Write joins only such a one to its head.
var inMemoryBody = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))

// writeRequest leaves the failure of the connection to the reader, as a response may have come before it.
func (x *exchange) writeRequest(r *http.Request, body *content) {
	u := &x.upload
	w := requestWriters.Get().(*bufio.Writer)
	w.Reset(u)
	err := r.Write(w)
	if err == nil {
		err = w.Flush()
	}
	w.Reset(nil)
	requestWriters.Put(w)
	u.done = err == nil
	if err != nil && (u.failure == nil || u.failure == context.Canceled) {
		x.interrupt(cmp.Or(body.failure, u.failure, err))
	}
}

// A content is a request's body. It keeps its own error, which Request.Write would wrap beyond reach.
type content struct {
	source  io.Reader
	closer  io.Closer // nil once it is closed
	failure error
}

func (c *content) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	if err != io.EOF {
		c.failure = err
	}
	return n, err
}

func (c *content) Close() error {
	closer := c.closer
	if closer == nil {
		return nil
	}
	c.closer = nil
	return closer.Close()
}

// seldomHasBody reports whether servers may be upset by a chunked body, even an empty one, with this method.
func seldomHasBody(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodOptions, "PROPFIND", "SEARCH":
		return true
	}
	return false
}

// probeTime is how long a body of unknown length may take to show that it is empty.
const probeTime = 200 * time.Millisecond

// probe has r sent with no body if that is empty, and else in chunks. Request.Write would start a goroutine
// to find out. The first byte is read by a task in g, since interrupting that read could end the body.
func (c *content) probe(t *loop.Task, g *loop.Group, r *http.Request) {
	source := c.source
	var start [1]byte
	read := loop.SpawnIn(g, func(*loop.Task) (int, error) { return io.ReadFull(source, start[:]) })
	err := t.Timeout(probeTime, func() error {
		_, err := read.Await(t)
		return err
	})
	if err == io.EOF {
		r.Body, r.ContentLength = nil, 0
		return
	}
	r.Body, r.TransferEncoding = c, []string{"chunked"}
	c.source = readerFunc(func(p []byte) (int, error) {
		n, err := read.Await(t)
		c.source = source
		return copy(p, start[:n]), err
	})
}
