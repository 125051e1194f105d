// Package simweb puts unmodified net/http servers and clients on the hosts of a simulated world.
package simweb

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopstd"
)

// A Main is a host's main function, or a world's script.
type Main = func(*loop.Task, *loopnet.Network) error

// Goroutine returns a Main that runs fn with loopstd.Run.
func Goroutine(fn func(context.Context, *loopstd.Net) error) Main {
	return func(t *loop.Task, _ *loopnet.Network) error { return loopstd.Run(t, fn) }
}

// Server returns a Main that serves HTTP/1.1 on port 80 or, given a configuration, HTTP/2 over TLS on port 443.
func Server(config *tls.Config, handler http.HandlerFunc) Main {
	return Goroutine(func(_ context.Context, n *loopstd.Net) error {
		server := &http.Server{Handler: handler, TLSConfig: config.Clone(), ErrorLog: log.New(io.Discard, "", 0)}
		defer func() { _ = server.Close() }()
		address := ":443"
		if config == nil {
			address = ":80"
		}
		switch ln, err := n.Listen("tcp", address); {
		case err != nil:
			return err
		case config == nil:
			return server.Serve(ln)
		default:
			return server.ServeTLS(ln, "", "")
		}
	})
}

// Client returns a client that dials on n, and speaks HTTP/2 where it uses TLS.
func Client(n *loopstd.Net, config *tls.Config) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: n.DialContext, TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}}
}

// Body returns the body of a response, which must have status 200.
func Body(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}
