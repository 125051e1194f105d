package soak_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	echoedBytes       = "bytes echoed over HTTP"
	cancelledHandlers = "HTTP handlers cancelled"
)

// A site is an HTTP server.
type site struct {
	url string
	tls *tls.Config // for its clients
}

func (s *soak) serveHTTP(ln *loopnet.Listener, clientTLS *tls.Config) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /echo", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(io.TeeReader(r.Body, &receiver{}))
		s.fail(err)
		s.fail(testutil.Second(w.Write(body)))
		s.counters.observe(echoedBytes, len(body))
	})
	mux.HandleFunc("GET /endless", func(w http.ResponseWriter, r *http.Request) {
		s.fail(http.NewResponseController(w).Flush())
		_ = loophttp.Task(r).Park() // until the client leaves
		s.counters.observe(cancelledHandlers, 1)
	})
	server := &loophttp.Server{Handler: mux, HeaderTimeout: lostAfter}
	s.loop.Go(func(t *loop.Task) error { return server.Serve(t, ln) })
	scheme := "http://"
	if clientTLS != nil {
		scheme = "https://"
	}
	s.sites = append(s.sites, site{scheme + ln.Addr().String(), clientTLS})
}

// A webClient keeps its connections to one site for the whole soak.
type webClient struct {
	name, url string
	client    *http.Client
	run       func(func() error) error // runs a function where the client may be used
}

// webClients returns a client of each site on a goroutine, and one on a task.
func (s *soak) webClients() (clients []webClient) {
	onGoroutine := func(fn func() error) error { return fn() }
	onTask := func(fn func() error) error { return s.onLoop(func(*loop.Task) error { return fn() }) }
	for _, site := range s.sites {
		standard := &http.Client{Transport: &http.Transport{TLSClientConfig: site.tls}, Timeout: lostAfter}
		ours := &http.Client{Transport: &loophttp.Transport{Network: s.network, TLSConfig: site.tls}}
		clients = append(clients, webClient{"net/http", site.url, standard, onGoroutine}, webClient{"loophttp", site.url, ours, onTask})
	}
	return clients
}

func (s *soak) requests(c webClient) workload {
	return func(random *rand.Rand) error {
		err := c.run(func() error {
			if random.IntN(8) == 0 {
				return s.abandonReply(c)
			}
			return s.postStream(c, random)
		})
		if err != nil {
			return fmt.Errorf("%s client of %s: %w", c.name, c.url, err)
		}
		return nil
	}
}

func (s *soak) postStream(c webClient, random *rand.Rand) error {
	stream := newStream(byte(random.Uint32()), 1+random.IntN(1<<random.IntN(19)))
	var body io.Reader = bytes.NewReader(stream)
	if random.IntN(2) == 0 {
		body = io.MultiReader(body) // hides the length, so that it is sent in chunks
	}
	s.counters.expect(echoedBytes, len(stream))
	resp, err := c.client.Post(c.url+"/echo", "application/octet-stream", body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	echo, err := io.ReadAll(resp.Body)
	if err == nil && (resp.StatusCode != http.StatusOK || !bytes.Equal(echo, stream)) {
		return fmt.Errorf("got %s with %d bytes, want the %d that were sent", resp.Status, len(echo), len(stream))
	}
	return err
}

// abandonReply leaves in mid-reply, which must cancel the handler.
func (s *soak) abandonReply(c webClient) error {
	s.counters.expect(cancelledHandlers, 1)
	resp, err := c.client.Get(c.url + "/endless")
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (c webClient) closeIdle() error {
	return c.run(func() error {
		c.client.CloseIdleConnections()
		return nil
	})
}
