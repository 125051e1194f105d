package loophttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looppool"
	"github.com/tickloop/tickloop/loopsim"
)

const halfResponse = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1"

// answer returns the URL of a server that gives each request the same bytes, and records when each connection ends.
func (r *rig) answer(response string, ends *testutil.Events) string {
	return "http://" + r.script(func(_ *loop.Task, c wire) {
		requests := 0
		for ; c.request(); requests++ {
			c.say(response)
		}
		ends.Add("%d by %v", requests, r.elapsed())
	})
}

func TestConnectionsAreKept(t *testing.T) {
	for name, c := range map[string]struct {
		maxIdle  int
		response string
		want     []string
	}{
		"by default":      {0, okResponse, []string{"2 by 1m31s"}},
		"none":            {-1, okResponse, []string{"1 by 0s", "1 by 1s"}},
		"not after extra": {0, okResponse + okResponse, []string{"1 by 0s", "1 by 1s"}},
		"not after 101":   {0, "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", []string{"1 by 0s", "1 by 1s"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				var ends testutil.Events
				address := r.answer(c.response, &ends)
				client := &http.Client{Transport: &loophttp.Transport{Network: r.network, MaxIdleConnsPerHost: c.maxIdle}}
				text(testutil.Must(client.Get(address)))
				r.sleep(time.Second)
				text(testutil.Must(client.Post(address, "", strings.NewReader("a"))))
				r.sleep(time.Hour)
				ends.Want(t, c.want...)
			})
		})
	}
}

func TestIdleConnectionsAreLimitedAndClosed(t *testing.T) {
	run(t, func(r *rig) {
		var ends testutil.Events
		address, client := r.answer(okResponse, &ends), &http.Client{Transport: &loophttp.Transport{Network: r.network, MaxIdleConnsPerHost: 2}}
		for _, resp := range []*http.Response{testutil.Must(client.Get(address)), testutil.Must(client.Get(address)), testutil.Must(client.Get(address))} {
			text(resp)
		}
		r.sleep(time.Second)
		client.CloseIdleConnections()
		r.sleep(time.Second)
		ends.Want(t, "1 by 0s", "1 by 1s", "1 by 1s")
	})
}

func TestOnlySafeRequestsAreRetried(t *testing.T) {
	for name, c := range map[string]struct {
		method, key, lastWords string
		body                   io.Reader
		retried                bool
	}{
		"GET":                {method: "GET", retried: true},
		"GET that got bytes": {method: "GET", lastWords: "H"},
		"POST":               {method: "POST", body: strings.NewReader("a")},
		"DELETE":             {method: "DELETE"},
		"POST with a key":    {method: "POST", key: "1", body: strings.NewReader("a"), retried: true},
		"spent body":         {method: "POST", key: "1", body: io.LimitReader(zeros, 1)},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				address, client := "http://"+r.script(func(_ *loop.Task, conn wire) {
					conn.request()
					conn.say(okResponse)
					conn.request()
					conn.say(c.lastWords)
				}), r.client()
				text(testutil.Must(client.Get(address)))
				request := testutil.Must(http.NewRequest(c.method, address, c.body))
				if c.key != "" {
					request.Header.Set("Idempotency-Key", c.key)
				}
				testutil.Equal(t, testutil.Second(client.Do(request)) == nil, c.retried)
			})
		})
	}
}

func TestPostIsRetriedIfNothingWasWritten(t *testing.T) {
	w := loopsim.New(1)
	w.Host("server", serveInWorld(hello))
	testutil.Check(t, w.Run(func(_ *loop.Task, n *loopnet.Network) error {
		client := &http.Client{Transport: &loophttp.Transport{Network: n}}
		for _, body := range []string{"", "", "a"} {
			testutil.Equal(t, text(testutil.Must(client.Post("http://server", "", strings.NewReader(body)))), "hello")
			w.ResetConns("client", "server")
		}
		return nil
	}))
}

func TestInterruptionsAreExact(t *testing.T) {
	cause := errors.New("enough")
	for name, c := range map[string]struct {
		want error
		run  func(*rig, func(context.Context) error) error
	}{
		"Timeout": {loop.ErrElapsed, func(r *rig, fetch func(context.Context) error) error {
			return r.task.Timeout(time.Minute, func() error { return fetch(context.Background()) })
		}},
		"cancel": {cause, func(r *rig, fetch func(context.Context) error) error {
			ctx, cancel := context.WithCancelCause(context.Background())
			r.loop.CallLater(time.Minute, func() { cancel(cause) })
			r.loop.CallLater(time.Minute+1, func() {}) // the clock would jump here first
			return fetch(ctx)
		}},
		"deadline": {context.DeadlineExceeded, func(_ *rig, fetch func(context.Context) error) error {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			return fetch(inAMinute{ctx})
		}},
	} {
		for _, response := range []string{"", "HTTP/1.1 2", halfResponse} {
			t.Run(name, func(t *testing.T) {
				run(t, func(r *rig) {
					var ends testutil.Events
					address := r.answer(response, &ends)
					testutil.ErrorIs(t, c.run(r, func(ctx context.Context) error {
						resp, err := r.client().Do(testutil.Must(http.NewRequestWithContext(ctx, "GET", address, nil)))
						if err == nil {
							_, err = io.ReadAll(resp.Body)
							testutil.Equal(t, testutil.Second(resp.Body.Read(nil)), err)
						}
						return err
					}), c.want)
					testutil.Equal(t, r.elapsed(), time.Minute)
					r.sleep(time.Second)
					ends.Want(t, "1 by 1m0s")
				})
			})
		}
	}
}

// inAMinute has a deadline that a busy machine cannot bring much nearer.
type inAMinute struct{ context.Context }

func (inAMinute) Deadline() (time.Time, bool) { return time.Now().Add(time.Minute), true }

func TestContextInterruptsADialInAWorld(t *testing.T) {
	w := loopsim.New(1)
	w.Host("server", serveInWorld(hello))
	w.Partition("client", "server")
	testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
		ctx, cancel := context.WithCancel(context.Background())
		start := w.Now()
		task.Loop().CallLater(time.Second, cancel)
		_, err := (&loophttp.Transport{Network: n}).RoundTrip(testutil.Must(http.NewRequestWithContext(ctx, "GET", "http://server", nil)))
		testutil.Equal(t, err, context.Canceled)
		testutil.Equal(t, w.Now().Sub(start), time.Second)
		return nil
	}))
}

func TestClientTimeoutOnRealTime(t *testing.T) {
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		n := loopnet.New(task.Loop())
		silent := testutil.Must(n.Listen("tcp", "127.0.0.1:0"))
		client := &http.Client{Transport: &loophttp.Transport{Network: n}, Timeout: 10 * time.Millisecond}
		testutil.ErrorIs(t, testutil.Second(client.Get("http://"+silent.Addr().String())), context.DeadlineExceeded)
		return nil
	}))
}

func TestClosingABodyEndsItsReaders(t *testing.T) {
	run(t, func(r *rig) {
		var ends testutil.Events
		body := testutil.Must(r.client().Get(r.answer(halfResponse, &ends))).Body
		r.loop.CallLater(time.Second, func() { body.Close() })
		read := func(*loop.Task) ([]byte, error) { return io.ReadAll(body) }
		for _, reader := range []*loop.Future[[]byte]{loop.Spawn(r.loop, read), loop.Spawn(r.loop, read)} {
			testutil.Equal(t, testutil.Second(reader.Await(r.task)), http.ErrBodyReadAfterClose)
		}
		r.sleep(time.Second)
		ends.Want(t, "1 by 1s")
	})
}

type closeCounter struct {
	io.Reader
	closes int
}

func (c *closeCounter) Close() error {
	c.closes++
	return nil
}

func TestResponseMayComeBeforeTheBodyIsSent(t *testing.T) {
	run(t, func(r *rig) {
		address := "http://" + r.handle(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		})
		endless := &closeCounter{Reader: zeros}
		testutil.Equal(t, testutil.Must(r.client().Post(address, "", endless)).StatusCode, http.StatusRequestEntityTooLarge)
		r.sleep(time.Second)
		testutil.Equal(t, endless.closes, 1)
	})
}

func TestSlowBodyOfAGetIsSentInChunks(t *testing.T) {
	run(t, func(r *rig) {
		address := "http://" + r.handle(func(w http.ResponseWriter, req *http.Request) {
			fmt.Fprint(w, r.elapsed(), " ", string(testutil.Must(io.ReadAll(req.Body))))
		})
		slow := io.MultiReader(readerFunc(func([]byte) (int, error) { r.sleep(time.Second); return 0, io.EOF }), strings.NewReader("late"))
		testutil.Equal(t, text(testutil.Must(r.client().Do(testutil.Must(http.NewRequest("GET", address, slow))))), "200ms late")
	})
}

func TestInterimResponsesCountTowardsTheLimit(t *testing.T) {
	run(t, func(r *rig) {
		flood := strings.Repeat("HTTP/1.1 103 Early Hints\r\nA: "+strings.Repeat("x", 1<<20)+"\r\n\r\n", 11)
		testutil.Contains(t, testutil.Second(r.client().Get(r.answer(flood, new(testutil.Events)))), "headers exceeded")
	})
}

func proxyTo(address string, transport http.RoundTripper) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address}) },
		Transport:    transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		ErrorLog:     discardLog,
	}
}

func TestReverseProxyPassesOnWhatItHas(t *testing.T) {
	for _, framing := range []string{"Content-Length: 9\r\n\r\nab", "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"} {
		run(t, func(r *rig) {
			backend := r.script(func(_ *loop.Task, c wire) {
				c.request()
				c.say("HTTP/1.1 200 OK\r\n" + framing)
				r.sleep(time.Second)
			})
			body := r.send(r.handle(proxyTo(backend, r.client().Transport).ServeHTTP), get).response().Body
			testutil.Must(io.ReadFull(body, make([]byte, 2)))
			testutil.Equal(t, r.elapsed(), 0)
			testutil.Equal(t, testutil.Second(io.ReadAll(body)), io.ErrUnexpectedEOF)
		})
	}
}

func TestReverseProxyRefusesAnUpgrade(t *testing.T) {
	const upgrade = "Connection: Upgrade\r\nUpgrade: x\r\n\r\n"
	run(t, func(r *rig) {
		backend := strings.TrimPrefix(r.answer("HTTP/1.1 101 Switching\r\n"+upgrade, new(testutil.Events)), "http://")
		client := r.send(r.handle(proxyTo(backend, r.client().Transport).ServeHTTP), "GET / HTTP/1.1\r\nHost: a\r\n"+upgrade)
		testutil.Equal(t, client.response().StatusCode, http.StatusBadGateway)
	})
}

// RoundTrip closes the body of a request that it refuses, as the goroutines of an http.Transport do.
func TestBodiesMayBeClosedOnAnotherGoroutine(t *testing.T) {
	run(t, func(r *rig) {
		var ends testutil.Events
		client := r.client()
		download := testutil.Must(client.Get(r.answer(halfResponse, &ends))).Body
		forward := func(t *loop.Task, body io.ReadCloser) error {
			return testutil.Second(loop.Offload(r.loop, func(context.Context) (*http.Response, error) {
				time.Sleep(20 * time.Millisecond) // so that the loop is asleep
				return client.Transport.RoundTrip(&http.Request{Body: body})
			}).Await(t))
		}
		testutil.Equal(t, forward(r.task, download), loopnet.ErrNoTask)
		testutil.Equal(t, testutil.Second(download.Read(nil)), http.ErrBodyReadAfterClose)
		r.send(r.handle(func(_ http.ResponseWriter, req *http.Request) {
			testutil.Equal(t, forward(loophttp.Task(req), req.Body), loopnet.ErrNoTask)
			testutil.Equal(t, testutil.Second(req.Body.Read(nil)), http.ErrBodyReadAfterClose)
		}), postHalf+"cd").response()
		testutil.Equal(t, len(ends), 1)
	})
}

func getWith(ctx context.Context, n *loopnet.Network, address string) error {
	return testutil.Second((&loophttp.Transport{Network: n}).RoundTrip(testutil.Must(http.NewRequestWithContext(ctx, "GET", address, nil))))
}

func TestContextThatAnotherHostCancels(t *testing.T) {
	w := loopsim.New(1)
	w.Host("server", serveInWorld(func(_ http.ResponseWriter, r *http.Request) { _ = loophttp.Task(r).Sleep(time.Hour) }))
	ctx, cancel := context.WithCancel(context.Background())
	start := w.Now()
	var events testutil.Events
	w.Host("fetcher", func(_ *loop.Task, n *loopnet.Network) error {
		err := getWith(ctx, n, "http://server")
		events.Add("%v at %v", err, w.Now().Sub(start))
		return nil
	})
	testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		task.Loop().CallLater(time.Second, cancel)
		return task.Sleep(2 * time.Hour)
	}))
	events.Want(t, "context canceled at 1s")
}

func newNetwork(t *loop.Task, _ *looppool.Pool[*loopnet.Network], _ int) (*loopnet.Network, error) {
	return loopnet.New(t.Loop()), nil
}

func TestContextThatEndsOutsideAPool(t *testing.T) {
	run(t, func(r *rig) {
		address := r.answer("", new(testutil.Events))
		testutil.Check(t, looppool.Run(r.task, 1, newNetwork, func(p *looppool.Pool[*loopnet.Network]) error {
			ctx, cancel := context.WithCancel(context.Background())
			r.loop.CallLater(time.Second, cancel)
			r.loop.CallLater(2*time.Second, func() {}) // the clock would jump here first
			_, err := looppool.Call(r.task, p, 0, func(_ *loop.Task, n *loopnet.Network) (struct{}, error) {
				return struct{}{}, getWith(ctx, n, address)
			})
			testutil.ErrorIs(t, err, context.Canceled)
			testutil.Equal(t, r.elapsed(), time.Second)
			return nil
		}))
	})
}

func TestAnotherLoopIsRefusedOnVirtualTime(t *testing.T) {
	run(t, func(r *rig) {
		testutil.Check(t, looppool.Run(r.task, 1, newNetwork, func(p *looppool.Pool[*loopnet.Network]) error {
			theirs := testutil.Must(looppool.Call(r.task, p, 0, func(_ *loop.Task, n *loopnet.Network) (*loopnet.Network, error) {
				return n, nil
			}))
			testutil.Equal(t, getWith(context.Background(), theirs, r.answer(okResponse, new(testutil.Events))), loopnet.ErrNoTask)
			return nil
		}))
	})
}
