package loophttp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

const postHalf = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nab"

func TestTimeoutsAreExact(t *testing.T) {
	const pause = 3 * time.Second
	for name, c := range map[string]struct {
		first, later string // sent a pause apart
		closedAt     time.Duration
		replies      int
	}{
		"silence":              {"", "", 10 * time.Second, 0},
		"first head":           {"", "GET / HT", 10 * time.Second, 0},
		"slow head":            {"GET / HTTP/1.1\r\n", "Host: a\r\nA", 10 * time.Second, 0},
		"later head":           {get, "G", pause + 10*time.Second, 1},
		"idle":                 {get, get, pause + 2*time.Minute, 2},
		"idle after stray end": {postHalf, "cd\r\n", pause + 2*time.Minute, 1},
		"body":                 {postHalf, "c", pause + 30*time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				client := r.send(r.handle(hello), c.first)
				r.sleep(pause)
				client.say(c.later)
				got := testutil.Must(client.rest())
				testutil.Equal(t, r.elapsed(), c.closedAt)
				testutil.Equal(t, strings.Count(got, "HTTP/1.1 "), c.replies)
				testutil.Equal(t, len(r.reported), 0)
			})
		})
	}
}

func TestNegativeTimeoutsAreNone(t *testing.T) {
	run(t, func(r *rig) {
		s := &loophttp.Server{Handler: http.HandlerFunc(hello), HeaderTimeout: -1, StallTimeout: -1, IdleTimeout: -1}
		client := r.send(r.serve(s), "")
		for _, part := range []string{postHalf[:5], postHalf[5:], "cd", get} {
			r.sleep(time.Hour)
			client.say(part)
		}
		testutil.Equal(t, text(client.response())+text(client.response()), "hellohello")
	})
}

func TestStallsAndDeadlinesFailTheCall(t *testing.T) {
	read := func(_ http.ResponseWriter, r *http.Request) error { return testutil.Second(io.ReadAll(r.Body)) }
	write := func(w http.ResponseWriter, _ *http.Request) error { return testutil.Second(io.Copy(w, zeros)) }
	for name, c := range map[string]struct {
		call                       func(http.ResponseWriter, *http.Request) error
		deadline, earliest, latest time.Duration
	}{
		"stalled read":   {read, time.Hour, 30 * time.Second, 30 * time.Second},
		"stalled write":  {write, time.Hour, 30 * time.Second, 30 * time.Second * 9 / 8},
		"read deadline":  {read, time.Second, time.Second, time.Second},
		"write deadline": {write, time.Second, time.Second, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				var err error
				var took time.Duration
				r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
					control, deadline := http.NewResponseController(w), r.loop.Now().Add(c.deadline)
					testutil.Check(t, errors.Join(control.EnableFullDuplex(), control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)))
					err = c.call(w, req)
					took = r.elapsed()
				}), postHalf)
				r.sleep(time.Minute)
				testutil.ErrorIs(t, err, os.ErrDeadlineExceeded)
				if took < c.earliest || took > c.latest {
					t.Errorf("it failed after %v, want %v to %v", took, c.earliest, c.latest)
				}
			})
		})
	}
}

func TestSlowHandlersAndSteadyClientsHaveNoLimit(t *testing.T) {
	const size = 16 << 20
	run(t, func(r *rig) {
		client := r.send(r.handle(func(w http.ResponseWriter, _ *http.Request) {
			r.sleep(time.Hour)
			_, _ = io.CopyN(w, zeros, size)
		}), "GET / HTTP/1.0\r\n\r\n", kernelBuffers(64<<10)) // a larger window would hide these reads from the server
		body, total := client.response().Body, int64(0)
		for err := error(nil); err != io.EOF; r.sleep(20 * time.Second) {
			var n int64
			n, err = io.CopyN(io.Discard, body, 256<<10)
			total += n
			if err != io.EOF {
				testutil.Check(t, err)
			}
		}
		testutil.Equal(t, total, size)
	})
}

func TestClientThatLeavesCancelsItsHandler(t *testing.T) {
	for name, leave := range map[string]func(wire){
		"reset":      func(c wire) { c.Abort() },
		"close":      func(c wire) { c.Close() },
		"half-close": func(c wire) { _ = c.CloseWrite() },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				var events testutil.Events
				client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
					err := loophttp.Task(req).Sleep(time.Hour)
					events.Add("%v, %v at %v", err, req.Context().Err(), r.elapsed())
					hello(w, req)
				}), get)
				r.sleep(time.Second)
				leave(client)
				got, _ := client.rest()
				r.sleep(time.Second)
				testutil.Equal(t, got, "")
				events.Want(t, "context canceled, context canceled at 1s")
			})
		})
	}
}

func TestHalfCloseSparesAHandlerThatWaitsOnlyForItsClient(t *testing.T) {
	const size = 16 << 20
	run(t, func(r *rig) {
		var slept error
		client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(size))
			_, _ = io.CopyN(w, zeros, size)
			_ = flush(w)
			slept = loophttp.Task(req).Sleep(time.Second)
		}), get)
		testutil.Check(t, client.CloseWrite())
		r.sleep(time.Second)
		testutil.Equal(t, len(text(client.response())), size)
		r.sleep(time.Minute)
		testutil.Equal(t, slept, context.Canceled)
	})
}

func TestCutReplyNeverLooksWhole(t *testing.T) {
	for name, end := range map[string]func(http.ResponseWriter, *loop.Task){
		"panic": func(http.ResponseWriter, *loop.Task) { panic("boom") },
		"abort": func(http.ResponseWriter, *loop.Task) { panic(http.ErrAbortHandler) },
		"interrupted write": func(w http.ResponseWriter, t *loop.Task) {
			_ = t.Timeout(time.Second, func() error { return testutil.Second(io.Copy(w, zeros)) })
		},
		"write that outlives the handler": func(w http.ResponseWriter, t *loop.Task) {
			t.Loop().Go(func(*loop.Task) error { _, _ = io.Copy(w, zeros); return nil })
			_ = t.Sleep(time.Second)
		},
	} {
		for request, want := range map[string]error{get: io.ErrUnexpectedEOF, "GET / HTTP/1.0\r\n\r\n": syscall.ECONNRESET} {
			t.Run(name, func(t *testing.T) {
				run(t, func(r *rig) {
					client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
						hello(w, req)
						_ = flush(w)
						end(w, loophttp.Task(req))
					}), request)
					r.sleep(2 * time.Second)
					testutil.ErrorIs(t, testutil.Second(io.Copy(io.Discard, client.response().Body)), want)
					_, reported := errors.AsType[*loop.PanicError](errors.Join(r.reported...))
					testutil.Equal(t, reported, name == "panic")
				})
			})
		}
	}
}

func TestServeConnFitsListenerServe(t *testing.T) {
	run(t, func(r *rig) {
		mux, ln := http.NewServeMux(), r.listen()
		mux.HandleFunc("/{$}", hello)
		mux.HandleFunc("/panic", func(http.ResponseWriter, *http.Request) { panic("boom") })
		s := &loophttp.Server{Handler: mux}
		r.loop.Go(func(t *loop.Task) error { return ln.Serve(t, s.ServeConn) })
		client := r.send(ln.Addr().String(), get+"GET /panic HTTP/1.0\r\n\r\n")
		testutil.Equal(t, text(client.response()), "hello")
		r.sleep(time.Second)
		testutil.Equal(t, len(r.reported), 1)
		testutil.Contains(t, r.reported[0], "boom")

		testutil.Check(t, s.Shutdown(r.task))
		testutil.Equal(t, testutil.Must(r.send(ln.Addr().String(), "").rest()), "")
		testutil.Equal(t, r.elapsed(), time.Second)
	})
}

func TestShutdownFinishesRepliesAndClosesTheRest(t *testing.T) {
	run(t, func(r *rig) {
		ln := r.listen()
		address := ln.Addr().String()
		s := &loophttp.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/slow" {
				r.sleep(5 * time.Second)
			}
			hello(w, req)
		})}
		served := r.loop.Go(func(t *loop.Task) error { return s.Serve(t, ln) })
		idle, silent, half := r.send(address, get), r.send(address, ""), r.send(address, "GET / HT")
		busy := r.send(address, "GET /slow HTTP/1.1\r\nHost: a\r\n\r\n"+get)
		text(idle.response())
		r.sleep(time.Second)
		shutdown := r.loop.Go(s.Shutdown)
		for _, c := range []wire{idle, silent, half} {
			testutil.Equal(t, testutil.Must(c.rest()), "")
		}
		testutil.Equal(t, r.elapsed(), time.Second)
		testutil.Must(shutdown.Await(r.task))
		testutil.Equal(t, r.elapsed(), 5*time.Second)
		resp := busy.response()
		testutil.Equal(t, resp.Close, true)
		testutil.Equal(t, text(resp)+testutil.Must(busy.rest()), "hello")
		testutil.Must(served.Await(r.task))
		testutil.Check(t, s.Serve(r.task, r.listen()))
	})
}

func TestCancellingShutdownOrServeCancelsHandlers(t *testing.T) {
	for _, byShutdown := range []bool{true, false} {
		run(t, func(r *rig) {
			ln := r.listen()
			s := &loophttp.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				_ = flush(w)
				_ = loophttp.Task(req).Sleep(time.Hour)
			})}
			served := r.loop.Go(func(t *loop.Task) error { return s.Serve(t, ln) })
			resp := r.send(ln.Addr().String(), get).response()
			var want error
			if byShutdown {
				testutil.Equal(t, r.task.Timeout(time.Second, func() error { return s.Shutdown(r.task) }), loop.ErrElapsed)
			} else {
				r.loop.CallLater(time.Second, served.Cancel)
				want = context.Canceled
			}
			testutil.Equal(t, testutil.Second(served.Await(r.task)), want)
			testutil.Equal(t, testutil.Second(io.ReadAll(resp.Body)), io.ErrUnexpectedEOF)
			testutil.Equal(t, r.elapsed(), time.Second)
		})
	}
}

func TestHijackedConnIsTheHandlers(t *testing.T) {
	run(t, func(r *rig) {
		client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
			c, _, err := http.NewResponseController(w).Hijack()
			testutil.Check(t, err)
			testutil.Equal(t, testutil.Second(w.Write(nil)), http.ErrHijacked)
			all := testutil.Must(io.ReadAll(c.(*loopnet.Conn)))
			testutil.Check(t, loophttp.Task(req).Sleep(time.Hour))
			testutil.Must(c.Write(all))
		}), get+"early ")
		r.sleep(time.Hour)
		client.say("late")
		testutil.Check(t, client.CloseWrite())
		testutil.Equal(t, testutil.Must(client.rest()), "early late")
	})
}

func TestWriterAndBodyEndWithTheHandler(t *testing.T) {
	run(t, func(r *rig) {
		var kept http.ResponseWriter
		var request *http.Request
		var waiting *loop.Future[[]byte]
		client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
			kept, request = w, req
			waiting = loop.Spawn(r.loop, func(*loop.Task) ([]byte, error) { return io.ReadAll(req.Body) })
			r.sleep(time.Second)
		}), postHalf)
		testutil.Equal(t, client.response().Close, true)
		testutil.Equal(t, testutil.Second(waiting.Await(r.task)), http.ErrBodyReadAfterClose)
		testutil.Equal(t, testutil.Second(request.Body.Read(nil)), http.ErrBodyReadAfterClose)
		testutil.Contains(t, testutil.Second(kept.Write([]byte("late"))), "handler has returned")
		testutil.Contains(t, flush(kept), "handler has returned")
		testutil.Equal(t, request.Context().Err(), context.Canceled)
		testutil.Equal(t, r.elapsed(), time.Second)
	})
}

func TestWritesOfTasksAndCallbacksDoNotInterleave(t *testing.T) {
	const size = 8 << 20
	run(t, func(r *rig) {
		client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
			r.loop.CallLater(time.Second, func() { testutil.Must(io.WriteString(w, "callback")); testutil.Check(t, flush(w)) })
			testutil.Check(t, loophttp.Task(req).Group(func(g *loop.Group) error {
				g.Go(func(*loop.Task) error { return testutil.Second(io.WriteString(w, strings.Repeat("2", size))) })
				return testutil.Second(io.WriteString(w, strings.Repeat("1", size)))
			}))
		}), get)
		r.sleep(2 * time.Second)
		testutil.Equal(t, text(client.response()) == strings.Repeat("1", size)+"callback"+strings.Repeat("2", size), true)
	})
}

func TestOtherGoroutinesAreRefused(t *testing.T) {
	run(t, func(r *rig) {
		client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
			transport := r.client().Transport
			testutil.OnGoroutine(func() {
				testutil.Check(t, flush(w))
				testutil.Equal(t, testutil.Second(req.Body.Read(make([]byte, 1))), loopnet.ErrNoTask)
				testutil.Equal(t, testutil.Second(transport.RoundTrip(&http.Request{})), loopnet.ErrNoTask)
				testutil.Panics(t, "another goroutine", func() { loophttp.Task(req) })
			})
			w.WriteHeader(http.StatusAccepted)
		}), postHalf+"cd")
		testutil.Equal(t, client.response().StatusCode, http.StatusAccepted)
		testutil.Equal(t, loophttp.Task(&http.Request{}), nil)
	})
}

func TestRequestOverTLS(t *testing.T) {
	serverTLS, clientTLS := testcert.Configs("127.0.0.1")
	serverTLS.NextProtos, clientTLS.NextProtos = []string{"h2", "http/1.1"}, []string{"h2", "http/1.1"}
	run(t, func(r *rig) {
		address := r.serve(&loophttp.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, hasServer := req.Context().Value(http.ServerContextKey).(*http.Server)
			fmt.Fprintln(w, req.Context().Value(http.LocalAddrContextKey).(net.Addr), hasServer, req.TLS.NegotiatedProtocol)
		})}, loopnet.WithTLS(serverTLS))
		r.sleep(time.Hour)
		client := &http.Client{Transport: &loophttp.Transport{Network: r.network, TLSConfig: clientTLS}}
		resp := testutil.Must(client.Get("https://" + address))
		testutil.Equal(t, text(resp), address+" true http/1.1\n")
		testutil.Equal(t, resp.TLS.Version, tls.VersionTLS13)
		testutil.Equal(t, resp.Header.Get("Date"), "Sat, 01 Jan 2000 01:00:00 GMT")
	})
}

func TestServeContentOnALoopFile(t *testing.T) {
	name := filepath.Join(t.TempDir(), "digits")
	testutil.Check(t, os.WriteFile(name, []byte("0123456789"), 0o600))
	run(t, func(r *rig) {
		address := r.handle(func(w http.ResponseWriter, req *http.Request) {
			f := testutil.Must(loopfs.Open(loophttp.Task(req), name))
			defer f.Close()
			http.ServeContent(w, req, "digits.txt", time.Time{}, f)
		})
		for ranges, want := range map[string]string{"2-4": "234", "0-1,4-5": "0123456789"} {
			client := r.send(address, "GET / HTTP/1.1\r\nHost: a\r\nRange: bytes="+ranges+"\r\n\r\n")
			testutil.Equal(t, text(client.response()), want)
		}
	})
}

func TestServerBelongsToOneLoop(t *testing.T) {
	s := new(loophttp.Server)
	run(t, func(r *rig) { testutil.Check(t, s.Shutdown(r.task)) })
	run(t, func(r *rig) { testutil.Panics(t, "one loop", func() { _ = s.Shutdown(r.task) }) })
}

func TestEndlessReplyToHeadEndsWithItsClient(t *testing.T) {
	run(t, func(r *rig) {
		var err error
		client := r.send(r.handle(func(w http.ResponseWriter, _ *http.Request) {
			_, err = io.CopyN(w, zeros, 4<<30)
		}), "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n")
		testutil.Must(http.ReadResponse(client.in, &http.Request{Method: http.MethodHead}))
		client.Close()
		r.sleep(time.Second)
		testutil.Equal(t, err, context.Canceled)
	})
}

func TestShutdownAnswersARequestThatHasJustCome(t *testing.T) {
	run(t, func(r *rig) {
		s := &loophttp.Server{Handler: http.HandlerFunc(hello)}
		client := r.send(r.serve(s), "")
		r.sleep(time.Second)
		client.say(get)
		r.loop.Go(s.Shutdown) // it runs after the next poll, and before the task that this starts
		testutil.Check(t, r.task.Yield())
		testutil.Contains(t, testutil.Must(client.rest()), "Connection: close", "hello")
	})
}

func TestUnwoundHandlerIsNoPanic(t *testing.T) {
	w := loopsim.New(1)
	w.Host("server", serveInWorld(func(_ http.ResponseWriter, req *http.Request) {
		task := loophttp.Task(req)
		_ = task.Shield(func() error { return task.Sleep(time.Hour) })
	}))
	testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
		task.Loop().CallLater(time.Second, func() { w.Kill("server") })
		client := &http.Client{Transport: &loophttp.Transport{Network: n}}
		testutil.ErrorIs(t, testutil.Second(client.Get("http://server")), io.EOF)
		return nil
	}))
}

func TestServeOnAUnixSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	run(t, func(r *rig) {
		ln := testutil.Must(r.network.Listen("unix", "http.sock"))
		r.loop.Go(func(t *loop.Task) error { return (&loophttp.Server{Handler: http.HandlerFunc(hello)}).Serve(t, ln) })
		c := testutil.Must(r.network.Dial(r.task, "unix", "http.sock"))
		testutil.Must(io.WriteString(c, get+get))
		testutil.Equal(t, strings.Count(string(testutil.Must(io.ReadAll(c))), "hello"), 2)
	})
}

func TestInvalidLengthIsLeftOut(t *testing.T) {
	run(t, func(r *rig) {
		client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Length", "five")
			hello(w, req)
		}), "GET / HTTP/1.0\r\n\r\n")
		testutil.Equal(t, text(client.response()), "hello")
	})
}

func TestBodyThatAFullDuplexHandlerLeavesIsNoRequest(t *testing.T) {
	for rest, replies := range map[string]int{
		fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(get), get): 2,
		"Transfer-Encoding: chunked\r\n\r\nzz\r\n":                 1,
	} {
		run(t, func(r *rig) {
			client := r.send(r.handle(func(w http.ResponseWriter, req *http.Request) {
				testutil.Check(t, http.NewResponseController(w).EnableFullDuplex())
				hello(w, req)
			}), "PUT / HTTP/1.1\r\nHost: a\r\n"+rest+get)
			testutil.Equal(t, strings.Count(testutil.Must(client.rest()), "hello"), replies)
		})
	}
}

func TestHalfCloseSparesALongReplyToHead(t *testing.T) {
	const head = "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n"
	run(t, func(r *rig) {
		client := r.send(r.handle(func(w http.ResponseWriter, _ *http.Request) {
			testutil.Check(t, testutil.Second(io.CopyN(w, zeros, 16<<20)))
		}), head+head)
		testutil.Check(t, client.CloseWrite())
		testutil.Equal(t, strings.Count(testutil.Must(client.rest()), "200 OK"), 2)
	})
}

func TestShutdownDoesNotWaitForABodyThatNobodyWants(t *testing.T) {
	run(t, func(r *rig) {
		s := &loophttp.Server{Handler: http.HandlerFunc(hello)}
		client := r.send(r.serve(s), postHalf)
		r.sleep(time.Second)
		testutil.Check(t, s.Shutdown(r.task))
		testutil.Equal(t, r.elapsed(), time.Second)
		testutil.Contains(t, testutil.Must(client.rest()), "Connection: close", "hello")
	})
}
