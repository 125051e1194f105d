package loophttp

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// maxResponseHead includes the interim responses before it, unless the caller takes those.
const maxResponseHead = 10 << 20

// An exchange is one attempt to send a request and to read its response.
type exchange struct {
	transport *Transport
	loop      *loop.Loop
	inner     env.Loop
	request   *http.Request
	content   io.ReadCloser // the request's body, for this attempt
	conn      *clientConn
	dialing   *loop.Group // the scope of a dial in progress
	watch     contextWatch
	upload    upload
	body      body

	cause     error // what interrupted the exchange, other than its connection
	reused    bool  // the connection had been kept
	answered  bool  // it has given a byte
	keepAlive bool  // both messages allow another exchange on it
	ended     bool
}

// run returns once it has the response's head. Unless that has a body, the exchange has then ended.
func (x *exchange) run(t *loop.Task, deadline time.Time) (resp *http.Response, err error) {
	defer func() {
		if resp == nil {
			x.abandon()
		}
	}()
	if err := x.connect(t, deadline); err != nil {
		closeBody(x.content)
		return nil, err
	}
	x.sendRequest()
	resp, err = x.readResponse()
	if err != nil {
		return nil, err
	}
	resp.TLS = x.conn.peer.tls
	x.keepAlive = !resp.Close && !x.request.Close && resp.StatusCode >= http.StatusOK
	if resp.Body == http.NoBody {
		x.complete()
	} else {
		x.body.in, x.body.source = &x.conn.input, resp.Body
		resp.Body = (*responseBody)(x)
	}
	return resp, nil
}

func (x *exchange) connect(t *loop.Task, deadline time.Time) error {
	tr, to := x.transport, destinationOf(x.request.URL)
	if err := t.CheckpointFor(nil); err != nil {
		return err
	}
	x.checkContext()
	if x.cause != nil {
		return x.cause
	}
	x.watchContext(deadline)
	c := tr.pool.take(to)
	x.reused = c != nil
	if c == nil {
		conn, err := x.dial(t, to)
		if err != nil {
			return err
		}
		c = tr.newConn(conn, to)
	}
	x.conn, c.exchange, c.owner = c, x, x
	return nil
}

func (x *exchange) dial(t *loop.Task, to destination) (conn *loopnet.Conn, err error) {
	tr := x.transport
	_ = t.Group(func(scope *loop.Group) error { // this adds nothing to Dial's error
		x.dialing = scope
		conn, err = tr.Network.Dial(t, "tcp", net.JoinHostPort(to.host, to.port), tr.dialOptions(to)...)
		return nil
	})
	x.dialing = nil
	x.checkContext()
	if x.cause != nil && conn != nil {
		_ = conn.Close() // it is open, so this cannot fail
	}
	return conn, cmp.Or(x.cause, err)
}

// readResponse reads up to the end of the final head.
func (x *exchange) readResponse() (*http.Response, error) {
	c, trace := x.conn, httptrace.ContextClientTrace(x.request.Context())
	for limit := maxResponseHead; x.cause == nil; {
		resp, size, err := x.readHead(limit)
		x.checkContext()
		switch {
		case x.cause != nil:
		case c.interruption == errHeadTooLarge || err == nil && isInterim(resp.StatusCode) && size == limit:
			x.interrupt(fmt.Errorf("loophttp: server response headers exceeded %d bytes", maxResponseHead))
		case err != nil:
			return nil, cmp.Or(c.interruption, err)
		case !isInterim(resp.StatusCode):
			return resp, nil
		case trace != nil && trace.Got1xxResponse != nil:
			if err := trace.Got1xxResponse(resp.StatusCode, textproto.MIMEHeader(resp.Header)); err != nil {
				x.interrupt(err)
			}
		default:
			limit -= size
		}
	}
	return nil, x.cause
}

func (x *exchange) readHead(limit int) (resp *http.Response, size int, err error) {
	parser := x.conn.beginHead(limit)
	if !x.answered {
		_, err = parser.Peek(1) // so that an EOF with nothing before it stays io.EOF
	}
	if err == nil {
		resp, err = http.ReadResponse(parser, x.request)
	}
	if x.ended {
		return nil, 0, x.cause
	}
	return resp, len(x.conn.endHead()), err
}

// awaitInput implements inputOwner.
func (x *exchange) awaitInput() error {
	if x.body.source != nil {
		// httputil.ReverseProxy leaves this flush to a goroutine, where it does nothing.
		if w := replyOf(x.request.Context()); w != nil && w.conn.server.loop == x.loop {
			w.flushIfBegun()
		}
	}
	err := x.conn.wait(x.loop.Current(), time.Time{})
	if err != nil {
		x.interrupt(err)
	}
	return err
}

// mayRetry reports whether the exchange has failed because the server had dropped a kept connection, and can safely be repeated.
func (x *exchange) mayRetry() bool {
	r := x.request
	if !x.reused || x.answered || x.cause != nil || hasContent(x.content) && r.GetBody == nil {
		return false
	}
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	_, keyed := r.Header["Idempotency-Key"]
	_, keyedOldStyle := r.Header["X-Idempotency-Key"]
	return keyed || keyedOldStyle || !x.upload.wrote && !x.upload.writing
}

// interrupt ends the exchange, unless it has ended, and fails its calls with cause.
func (x *exchange) interrupt(cause error) {
	if x.ended {
		return
	}
	x.cause = cause
	if x.dialing != nil {
		x.dialing.Cancel()
	}
	if x.conn != nil {
		x.body.end = cmp.Or(x.body.end, cause)
		x.conn.interrupt(cause)
	}
	x.abandon()
}

// abandon ends the exchange before the end of its response.
func (x *exchange) abandon() {
	if x.ended {
		return
	}
	if x.conn != nil && (x.answered || x.upload.writing) { // an orderly close would go on reading, or wait for the server to
		x.conn.conn.Abort()
	}
	x.keepAlive = false
	x.complete()
}

// complete ends the exchange, and keeps its connection if the request has been sent whole too.
func (x *exchange) complete() {
	if x.ended {
		return
	}
	x.ended = true
	x.watch.stop()
	x.upload.cancel()
	if x.conn == nil {
		return
	}
	x.conn.exchange, x.conn.owner = nil, nil
	if x.keepAlive && x.upload.done {
		x.conn.keep()
	} else {
		x.conn.close()
	}
}

// A responseBody is an exchange as the body of its response.
type responseBody exchange

func (b *responseBody) Read(p []byte) (int, error) {
	x := (*exchange)(b)
	t, err := runningTask(x.loop, x.inner)
	if err != nil {
		return 0, err
	}
	x.checkContext()
	n, err := x.body.readOn(t, p)
	if err == io.EOF {
		x.complete()
	} else if err != nil {
		x.interrupt(err)
	}
	return n, err
}

// Close never waits. Before the end of the body it closes the connection.
func (b *responseBody) Close() error {
	x := (*exchange)(b)
	callOnLoop(x.inner, func() {
		x.body.close()
		x.interrupt(http.ErrBodyReadAfterClose)
	})
	return nil
}
