package loophttp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/netview"
	"github.com/tickloop/tickloop/loopnet"
)

// A Transport is an http.RoundTripper for tasks. It belongs to the loop of its Network.
//
// It acts like an http.Transport with DisableCompression: it uses no proxy, asks for no gzip, does not
// wait for "100 Continue", and allows 10 MiB for a response's head. It never offers HTTP/2, and of
// package httptrace it calls only Got1xxResponse. Give it host names in ASCII.
//
// A response with status 101 has no body, and its connection is closed. So httputil.ReverseProxy
// answers an upgrade with 502. When a response's body has to wait, and the request's context derives
// from a served request whose header has been written, the reply to that one is flushed.
type Transport struct {
	// Network makes the connections. It is required.
	Network *loopnet.Network
	// TLSConfig is for https, and means what it does for loopnet.WithTLS.
	TLSConfig *tls.Config
	// MaxIdleConnsPerHost is how many connections to one host are kept. Zero means 64, and a negative number none.
	MaxIdleConnsPerHost int
	// IdleTimeout is how long a connection is kept. Zero means 90 seconds, and a negative one no limit.
	IdleTimeout time.Duration

	pool pool
}

// RoundTrip sends r, and suspends the running task until the head of the response has come. Outside
// a task it fails with loopnet.ErrNoTask. A task of its own reads r's body, so the response may come early.
//
// If a kept connection fails before it has given a byte, RoundTrip tries another, provided that the body
// can be had again and that a repeat is safe: nothing was written, the method is GET, HEAD, OPTIONS
// or TRACE, or the request has an Idempotency-Key or X-Idempotency-Key.
//
// The task's cancellation and the end of r's context interrupt RoundTrip and the response's body.
// A context that is cancelled on the loop does so at that instant, with its cause. On virtual time a
// context's deadline counts as that far from now, rounded up to a millisecond. The Timeout of an
// http.Client works, but needs a goroutine and a real timer, so prefer loop.Task.Timeout.
func (tr *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if tr.Network == nil {
		panic("loophttp: the Transport has no Network")
	}
	l, inner := tr.Network.Loop(), netview.LoopOf(tr.Network)
	t, err := runningTask(l, inner)
	if err == nil {
		err = checkOutgoing(r)
	}
	if err != nil {
		closeBody(r.Body)
		return nil, err
	}
	tr.pool.refuses = false
	deadline := virtualDeadline(r.Context(), l)
	for content := r.Body; ; {
		x := &exchange{transport: tr, loop: l, inner: inner, request: r, content: content}
		resp, err := x.run(t, deadline)
		if err == nil || !x.mayRetry() {
			return resp, err
		}
		if hasContent(content) {
			content, err = r.GetBody()
			if err != nil {
				return nil, err
			}
		}
	}
}

// CloseIdleConnections closes the connections that are kept, and those that become idle before the next RoundTrip.
func (tr *Transport) CloseIdleConnections() {
	tr.pool.refuses = true
	for c := range tr.pool.all.All() {
		c.close()
	}
}

func checkOutgoing(r *http.Request) error {
	switch {
	case r.URL == nil:
		return errors.New("loophttp: the request has no URL")
	case r.Header == nil:
		return errors.New("loophttp: the request has a nil Header")
	case r.URL.Scheme != "http" && r.URL.Scheme != "https":
		return fmt.Errorf("loophttp: unsupported protocol scheme %q", r.URL.Scheme)
	case r.Method != "" && !isToken(r.Method):
		return fmt.Errorf("loophttp: invalid method %q", r.Method)
	case r.URL.Host == "":
		return errors.New("loophttp: no Host in request URL")
	}
	return cmp.Or(checkFields("header", r.Header), checkFields("trailer", r.Trailer))
}

// checkFields names the first bad field in alphabetical order, so that the error replays. A value may be a secret.
func checkFields(kind string, h http.Header) error {
	var bad []string
	for name, values := range h {
		if !isToken(name) || slices.ContainsFunc(values, func(value string) bool { return !isFieldValue(value) }) {
			bad = append(bad, name)
		}
	}
	if bad == nil {
		return nil
	}
	name := slices.Min(bad)
	if isToken(name) {
		return fmt.Errorf("loophttp: invalid %s field value for %q", kind, name)
	}
	return fmt.Errorf("loophttp: invalid %s field name %q", kind, name)
}

func (tr *Transport) dialOptions(to destination) []loopnet.Option {
	if !to.secure {
		return nil
	}
	config := tr.TLSConfig
	if config != nil && slices.Contains(config.NextProtos, "h2") {
		config = config.Clone()
		config.NextProtos = slices.DeleteFunc(slices.Clone(config.NextProtos), func(p string) bool { return p == "h2" })
	}
	return []loopnet.Option{loopnet.WithTLS(config)}
}
