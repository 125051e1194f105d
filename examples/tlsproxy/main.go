// Tlsproxy takes TLS connections and forwards them in the clear to a backend. On
// SIGINT or SIGTERM it stops listening, and lets the open connections finish.
//
//	tlsproxy -cert FILE -key FILE -backend HOST:PORT [-addr HOST:PORT]
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
)

const (
	dialTimeout = 10 * time.Second
	idleTimeout = 5 * time.Minute
	drainTime   = 30 * time.Second
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8443", "where to listen")
	backend := flag.String("backend", "", "where to forward to (required)")
	certFile := flag.String("cert", "", "PEM certificate chain (required)")
	keyFile := flag.String("key", "", "PEM private key (required)")
	flag.Parse()
	if *backend == "" || *certFile == "" || *keyFile == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	cert, err := tls.LoadX509KeyPair(*certFile, *keyFile)
	if err != nil {
		log.Fatal(err)
	}
	err = loop.Run(context.Background(), func(t *loop.Task) error {
		var quit loopsync.Event
		loopos.Notify(t.Loop(), func(os.Signal) { quit.Set() }, os.Interrupt, syscall.SIGTERM)
		p := proxy{loopnet.New(t.Loop()), *backend}
		ln, err := p.network.Listen("tcp", *addr, loopnet.WithTLS(&tls.Config{Certificates: []tls.Certificate{cert}}))
		if err != nil {
			return err
		}
		log.Print("listening on ", ln.Addr())
		return p.serve(t, ln, &quit)
	})
	if err != nil {
		log.Fatal(err)
	}
}

type proxy struct {
	network *loopnet.Network
	backend string
}

// serve proxies ln's connections until quit is set, and then for drainTime at most.
// Then it cancels the handlers that are left. That resets their connections, because
// an orderly close would make a cut stream look complete.
func (p proxy) serve(t *loop.Task, ln *loopnet.Listener, quit *loopsync.Event) error {
	serving := t.Loop().Go(func(t *loop.Task) error { return ln.Serve(t, p.handle) })
	defer serving.Cancel()
	if _, err := t.Select(serving, quit); err != nil {
		return err
	}
	ln.Close()
	if _, err := loop.WaitFor(t, drainTime, serving); !errors.Is(err, loop.ErrElapsed) {
		return err
	}
	return nil
}

func (p proxy) handle(t *loop.Task, client *loopnet.Conn) error {
	client.SetIdleTimeout(idleTimeout)
	backend, err := p.network.Dial(t, "tcp", p.backend, loopnet.WithDialTimeout(dialTimeout))
	if err != nil {
		return err
	}
	defer backend.Close()
	backend.SetIdleTimeout(idleTimeout)
	return t.Group(func(g *loop.Group) error {
		g.Go(func(*loop.Task) error { return forward(backend, client) })
		return forward(client, backend)
	})
}

// forward copies one direction, and passes its EOF on. Copy waits while dst is
// full, so src is read no faster than dst takes it: that is all the backpressure.
func forward(dst, src *loopnet.Conn) error {
	if _, err := loopnet.Copy(dst, src); err != nil {
		dst.Abort() // a stream that was cut short must not look complete
		return err
	}
	return dst.CloseWrite()
}
