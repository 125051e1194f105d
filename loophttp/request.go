package loophttp

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	// headSlack is what net/http's server allows beyond MaxHeaderBytes.
	headSlack = 4096
	// minLaterHead is how many bytes of a later request net/http's server awaits before it judges any.
	minLaterHead = 4
)

// A refusal is the answer to a request that no handler may see. Its reason never quotes the request.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string {
	return fmt.Sprintf("%d %s: %s", r.status, http.StatusText(r.status), r.reason)
}

// refuse ends the connection after readRequest has failed. If the connection itself failed, it sends nothing.
func (c *serverConn) refuse(err error) {
	c.closeWhenDrained()
	if r, ok := err.(refusal); ok {
		const format = "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n%v"
		_ = c.send(fmt.Appendf(nil, format, r.status, http.StatusText(r.status), r)) // the client may have gone
	}
}

// readRequest reads the next head. Its error is a refusal or the connection's own.
func (c *serverConn) readRequest() (r *http.Request, err error) {
	limit := http.DefaultMaxHeaderBytes
	if c.server.MaxHeaderBytes > 0 {
		limit = c.server.MaxHeaderBytes
	}
	parser := c.beginHead(max(limit, limit+headSlack)) // the sum may overflow
	if c.answered {
		_, err = parser.Peek(minLaterHead - int(c.skipped))
	}
	if err == nil {
		r, err = http.ReadRequest(parser)
	}
	head := c.endHead()
	switch {
	case c.interruption == errHeadTooLarge:
		return nil, refusal{http.StatusRequestHeaderFieldsTooLarge, "the head is over the limit"}
	case c.interruption != nil:
		return nil, c.interruption
	case err == io.EOF:
		return nil, err
	case err != nil && reflect.TypeOf(err) == unknownCodingError():
		return nil, refusal{http.StatusNotImplemented, "unsupported transfer encoding"}
	case err != nil:
		return nil, refusal{http.StatusBadRequest, "malformed request"}
	}
	c.answered, c.headBy, c.strayEnds, c.skipped = true, time.Time{}, 0, 0
	if r.Method == http.MethodPost {
		c.strayEnds = maxStrayEnds
	}
	return r, checkRequest(r, head)
}

// unknownCodingError returns the type of ReadRequest's error for a transfer coding that it lacks, which is not exported.
var unknownCodingError = sync.OnceValue(func() reflect.Type {
	_, err := http.ReadRequest(bufio.NewReader(strings.NewReader("PUT / HTTP/1.1\r\nTransfer-Encoding: unknown\r\n\r\n")))
	return reflect.TypeOf(err)
})

// checkRequest makes the checks that http.ReadRequest leaves to a server.
func checkRequest(r *http.Request, head []byte) error {
	// The preface of HTTP/2 reaches the handler, which may hijack the connection.
	preface := r.Method == "PRI" && r.RequestURI == "*" && r.Proto == "HTTP/2.0"
	if r.ProtoMajor != 1 && !preface {
		return refusal{http.StatusHTTPVersionNotSupported, "unsupported protocol version"}
	}
	host, hasHost := hostField(r, head)
	if !hasHost && r.ProtoAtLeast(1, 1) && r.Method != http.MethodConnect && (!preface || len(r.Header) > 0) {
		return refusal{http.StatusBadRequest, "missing Host header"}
	}
	if !hostBytes.holdsAll(host) {
		return refusal{http.StatusBadRequest, "malformed Host header"}
	}
	for name := range r.Header {
		if !isToken(name) { // a proxy may have read "Content-Length : 5" as a length
			return refusal{http.StatusBadRequest, "invalid header name"}
		}
	}
	return nil
}

// hostField returns the Host field, which ReadRequest has removed. If r.Host does not show it, it reads the head again.
func hostField(r *http.Request, head []byte) (host string, present bool) {
	if r.URL.Host == "" && r.Host != "" {
		return r.Host, true
	}
	_, fields, _ := bytes.Cut(head, []byte("\n"))
	header, _ := textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader() // it has passed once
	return header.Get("Host"), len(header["Host"]) > 0
}

// removeMultipleRanges keeps http.ServeContent from starting a goroutine. A server may ignore any Range.
func removeMultipleRanges(h http.Header) {
	if slices.ContainsFunc(h["Range"], func(ranges string) bool { return strings.Contains(ranges, ",") }) {
		delete(h, "Range")
	}
}

// A peer is what the requests of one connection have in common. It never changes, so any goroutine may read it.
type peer struct {
	local  net.Addr
	remote string
	tls    *tls.ConnectionState
}

func newPeer(conn *loopnet.Conn) peer {
	p := peer{local: conn.LocalAddr()}
	if remote := conn.RemoteAddr(); remote != nil {
		p.remote = remote.String()
	}
	if state, secure := conn.ConnectionState(); secure {
		p.tls = new(state)
	}
	return p
}

// speaksHTTP1 reports false if TLS has agreed on another protocol.
func (p peer) speaksHTTP1() bool {
	return p.tls == nil || slices.Contains([]string{"", "http/1.1", "http/1.0"}, p.tls.NegotiatedProtocol)
}

// A requestContext is the context of a served request. Most handlers never look at theirs, so the part
// that can be cancelled is made on demand. Any goroutine may use it.
type requestContext struct {
	reply *response

	mu     sync.Mutex
	inner  context.Context
	cancel context.CancelFunc
	ended  bool
}

func (ctx *requestContext) ensureInner() context.Context {
	ctx.mu.Lock()
	defer ctx.mu.Unlock()
	if ctx.inner == nil {
		ctx.inner, ctx.cancel = context.WithCancel(ctx.reply.conn.service.context)
		if ctx.ended {
			ctx.cancel()
		}
	}
	return ctx.inner
}

// end cancels the context, and reports whether it was still live.
func (ctx *requestContext) end() (wasLive bool) {
	ctx.mu.Lock()
	defer ctx.mu.Unlock()
	wasLive, ctx.ended = !ctx.ended && ctx.reply.conn.service.context.Err() == nil, true
	if ctx.cancel != nil {
		ctx.cancel()
	}
	return wasLive
}

func (*requestContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (ctx *requestContext) Done() <-chan struct{}   { return ctx.ensureInner().Done() }
func (ctx *requestContext) Err() error              { return ctx.ensureInner().Err() }

type responseKey struct{}

func (ctx *requestContext) Value(key any) any {
	switch key {
	case responseKey{}:
		return ctx.reply
	case http.ServerContextKey:
		return ctx.reply.conn.server.standard
	case http.LocalAddrContextKey:
		return ctx.reply.conn.peer.local
	}
	return ctx.ensureInner().Value(key)
}

func (ctx *requestContext) String() string { return "loophttp request" }

// replyOf returns the reply to the served request from which ctx derives, or nil.
func replyOf(ctx context.Context) *response {
	w, _ := ctx.Value(responseKey{}).(*response)
	return w
}

// Task returns the task of the handler that serves r, or the request from whose context
// r's derives. For any other request it returns nil. It panics on another goroutine.
func Task(r *http.Request) *loop.Task {
	w := replyOf(r.Context())
	if w == nil {
		return nil
	}
	if !w.conn.server.inner.OnLoop() {
		panic("loophttp: Task was called on another goroutine; in place of http.TimeoutHandler use Task.Timeout, " +
			"and from a goroutine use loop.Submit")
	}
	return w.task
}
