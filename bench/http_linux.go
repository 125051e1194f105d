package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	netHTTPPeer  = "`net/http`"
	fastHTTPPeer = "fasthttp"

	httpConns = 128
	smallGet  = "GET /hello HTTP/1.1\r\nHost: bench\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n"
	greeting  = "hello, world\n"
)

func httpBenchmarks() []benchmark {
	servers := func(measure func(job, echoServer) (float64, error)) []side {
		ours := echoSide(ourSide, serveLoopHTTP, measure)
		ours.ours = true
		return []side{echoSide(netHTTPPeer, serveNetHTTP, measure), ours, echoSide(fastHTTPPeer, serveFastHTTP, measure)}
	}
	cpu := func(work, peer string, target, aim float64) row {
		return comparison{work: work, peer: peer, unit: nanoseconds, target: []goal{ratioAtMost(target)}, aim: []goal{ratioAtMost(aim)}}
	}
	memory := func(peer string) row {
		return comparison{
			work: "heap and stack per idle HTTP connection, 5,000 of them", peer: peer, unit: byteCount,
			target: []goal{atMost(1500, byteCount), ratioAtMost(0.1)},
		}
	}
	const get, pipelined = "server CPU per small GET, 128 connections", "server CPU per small GET, pipelined 16 deep"
	return []benchmark{{
		name: "http-get", table: peersTable, sides: servers(httpServerCPU(1)),
		rows: []row{cpu(get, netHTTPPeer, 0.7, 0.5), cpu(get, fastHTTPPeer, 1.3, 1.1)},
	}, {
		name: "http-pipelined", table: peersTable, sides: servers(httpServerCPU(16))[:2],
		rows: []row{cpu(pipelined, netHTTPPeer, 0.4, 0.3)},
	}, {
		name: "http-memory", table: peersTable, sides: servers(httpIdleMemory),
		rows: []row{memory(netHTTPPeer), memory(fastHTTPPeer)},
	}, {
		name: "http-client", table: peersTable,
		sides: []side{httpClientSide(netHTTPPeer, fetchOnGoroutines), httpClientSide(ourSide, fetchOnTasks)},
		rows: []row{comparison{
			work: "client CPU per small GET, 32 at a time", peer: netHTTPPeer, unit: nanoseconds, target: []goal{ratioAtMost(1)},
		}},
	}}
}

func greet(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, greeting)
}

func serveLoopHTTP(w *worker) {
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		w.check((&loophttp.Server{Handler: http.HandlerFunc(greet)}).Serve(t, w.listen(l)))
	})
}

// serveNetHTTP sets no timeouts, and nor does serveFastHTTP, although ours has its defaults.
func serveNetHTTP(w *worker) {
	w.check((&http.Server{Handler: http.HandlerFunc(greet)}).Serve(w.listenNet()))
}

func serveFastHTTP(w *worker) {
	server := &fasthttp.Server{NoDefaultServerHeader: true, Handler: func(ctx *fasthttp.RequestCtx) {
		ctx.SetContentType("text/plain")
		ctx.SetBodyString(greeting)
	}}
	w.check(server.Serve(w.listenNet()))
}

// A getClient keeps a batch of pipelined requests in flight on each connection, and checks every reply.
type getClient struct {
	*echoClient // for its sockets
	depth       int
	batch       []byte
	received    [][]byte // of each connection's batch
}

func dialGets(s echoServer, conns, depth int) (*getClient, error) {
	sockets, err := dialEcho(s.addr, conns)
	return &getClient{sockets, depth, []byte(strings.Repeat(smallGet, depth)), make([][]byte, conns)}, err
}

func (c *getClient) run(d time.Duration) (replies int, err error) {
	start := time.Now()
	for _, conn := range c.conns {
		if err := sendAll(conn.fd, c.batch); err != nil {
			return 0, err
		}
	}
	for inFlight := len(c.conns); inFlight > 0; {
		events, err := c.epoll.wait(echoTimeout)
		if len(events) == 0 {
			return 0, errors.Join(err, fmt.Errorf("%d batches were never answered", inFlight))
		}
		more := time.Since(start) < d
		for _, event := range events {
			whole, err := c.receive(int(event.Fd))
			switch {
			case whole && more:
				replies += c.depth
				err = sendAll(c.conns[event.Fd].fd, c.batch)
			case whole:
				replies += c.depth
				inFlight--
			}
			if err != nil {
				return 0, err
			}
		}
	}
	return replies, nil
}

// receive reads once from a connection, and reports whether its whole batch has been answered.
func (c *getClient) receive(i int) (whole bool, err error) {
	got := slices.Grow(c.received[i], 4<<10)
	n, err := transfer(unix.SYS_RECVFROM, c.conns[i].fd, got[len(got):cap(got)])
	if n == 0 {
		return false, errors.Join(io.ErrUnexpectedEOF, os.NewSyscallError("recvfrom", err))
	}
	got = got[:len(got)+n]
	c.received[i] = got
	if bytes.Count(got, []byte("\r\n\r\n"+greeting)) < c.depth {
		return false, nil
	}
	if bytes.Count(got, []byte("HTTP/1.1 200 OK\r\n")) != c.depth || !bytes.HasSuffix(got, []byte(greeting)) {
		return false, fmt.Errorf("got the replies %q", got)
	}
	c.received[i] = got[:0]
	return true, nil
}

func httpServerCPU(depth int) func(job, echoServer) (float64, error) {
	return func(j job, s echoServer) (float64, error) {
		client, err := dialGets(s, size(j, httpConns, 4), depth)
		if err != nil {
			return 0, err
		}
		defer client.close()
		return s.cpuPerReply(j, client)
	}
}

func httpIdleMemory(j job, s echoServer) (float64, error) {
	return s.memoryPerConn(j, func(conns int) (loadClient, error) { return dialGets(s, conns, 1) })
}

// httpClientSide runs fetch on the client's core, against fasthttp on the server's.
func httpClientSide(name string, fetch func(*worker, fetcher)) side {
	measure := func(j job, s echoServer) (float64, error) {
		j.Server = s.addr.String()
		got, err := collect(j) // the child inherits the core
		return got[cost], err
	}
	s := echoSide(name, serveFastHTTP, measure)
	serve := s.work
	s.ours, s.work = name == ourSide, func(w *worker) {
		if w.Server == "" {
			serve(w)
		} else {
			w.measureFetches(fetch)
		}
	}
	return s
}

// A fetcher makes one caller's share of the requests.
type fetcher func(http.RoundTripper) error

const concurrentFetchers = 32

func (w *worker) measureFetches(fetch func(*worker, fetcher)) {
	each, url := size(w.job, 1500, 2), "http://"+w.Server+"/hello"
	start := time.Now()
	share := w.cpuShareOf(func() {
		fetch(w, func(transport http.RoundTripper) error {
			var body bytes.Buffer
			for range each {
				resp, err := transport.RoundTrip(testutil.Must(http.NewRequest(http.MethodGet, url, nil)))
				if err != nil {
					return err
				}
				body.Reset()
				_, err = body.ReadFrom(resp.Body)
				if err := errors.Join(err, resp.Body.Close()); err != nil || body.String() != greeting {
					return errors.Join(err, fmt.Errorf("got the body %q", &body))
				}
			}
			return nil
		})
	})
	w.send(sample{cost: share * float64(time.Since(start)) / float64(each*concurrentFetchers)})
}

func fetchOnGoroutines(w *worker, fetch fetcher) {
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: concurrentFetchers}
	var callers sync.WaitGroup
	failures := make([]error, concurrentFetchers)
	for i := range failures {
		callers.Go(func() { failures[i] = fetch(transport) })
	}
	callers.Wait()
	w.check(errors.Join(failures...))
}

func fetchOnTasks(w *worker, fetch fetcher) {
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		transport := &loophttp.Transport{Network: loopnet.New(l)}
		w.check(t.Group(func(g *loop.Group) error {
			for range concurrentFetchers {
				g.Go(func(*loop.Task) error { return fetch(transport) })
			}
			return nil
		}))
	})
}
