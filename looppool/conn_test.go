package looppool_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
)

var serverTLS, clientTLS = func() (server, client *tls.Config) {
	server, client = testcert.Configs("pool.test")
	client.ServerName = "pool.test"
	server.Time, client.Time = time.Now().Local, time.Now().Local // a bubble's own time is before the certificate's
	return server, client
}()

// A rig is a task on Run's loop, which has the listener and the clients.
type rig struct {
	*testing.T
	task    *loop.Task
	network string
	secure  bool
}

// overStreams runs test everywhere, over TCP, TLS and a Unix socket.
func overStreams(t *testing.T, test func(rig)) {
	for _, name := range []string{"tcp", "tls", "unix"} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, task *loop.Task) {
				r := rig{t, task, "tcp", name == "tls"}
				if name == "unix" {
					r.network = name
				}
				test(r)
			})
		})
	}
}

func (r rig) listen(opts ...loopnet.Option) *loopnet.Listener {
	address := "127.0.0.1:0"
	if r.network == "unix" {
		dir := testutil.Must(os.MkdirTemp("", "pool")) // TempDir's name is too long for a socket
		r.Cleanup(func() { testutil.Check(r, os.RemoveAll(dir)) })
		address = filepath.Join(dir, "s")
	}
	if r.secure {
		opts = append(opts, loopnet.WithTLS(serverTLS))
	}
	return testutil.Must(loopnet.New(r.task.Loop()).Listen(r.network, address, opts...))
}

func (r rig) dial(ln *loopnet.Listener) *loopnet.Conn {
	var opts []loopnet.Option
	if r.secure {
		opts = append(opts, loopnet.WithTLS(clientTLS))
	}
	return testutil.Must(loopnet.New(r.task.Loop()).Dial(r.task.Loop().Current(), r.network, ln.Addr().String(), opts...))
}

func (r rig) read(c *loopnet.Conn, n int) string {
	text := make([]byte, n)
	testutil.Must(io.ReadFull(c, text))
	return string(text)
}

// until waits for something that another loop brings about.
func (r rig) until(what string, done func() bool) {
	r.Helper()
	for deadline := r.task.Loop().Now().Add(20 * time.Second); !done(); testutil.Check(r, r.task.Sleep(time.Millisecond)) {
		if r.task.Loop().Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

// greet sends the loop's index, and keeps the connection until the client's EOF.
func greet(s *shard, c *loopnet.Conn) {
	_ = c.Send(fmt.Append(nil, s.index))
	c.OnData(func(data []byte) int { return len(data) })
}

func TestEachConnectionGoesToTheLoopThatHasFewest(t *testing.T) {
	overStreams(t, func(r rig) {
		ln := r.listen()
		inPool(r.T, r.task, 3, func(p *pool) {
			p.OnAccept(ln, greet)
			var conns []*loopnet.Conn
			for i := range 6 {
				conns = append(conns, r.dial(ln))
				testutil.Equal(r, r.read(conns[i], 1), fmt.Sprint(i%3))
			}
			conns[1].Close()
			r.until("five are open", func() bool { return ln.Stats().Open == 5 })
			testutil.Equal(r, r.read(r.dial(ln), 1), "1")
		})
		stats := ln.Stats()
		testutil.Equal(r, fmt.Sprint(stats.Open, stats.Handshaking, stats.Unsent, stats.Accepted, stats.BytesOut >= 7), "0 0 0 7 true")

		r.dial(ln) // the listener is still open, and its own again
		testutil.Must(ln.AcceptConn())
	})
}

func TestClientsFromBeforeThePoolAreServed(t *testing.T) {
	overStreams(t, func(r rig) {
		ln := r.listen()
		early := r.dial(ln)
		inPool(r.T, r.task, 2, func(p *pool) {
			testutil.Check(r, r.task.Group(func(g *loop.Group) error {
				g.Go(func(task *loop.Task) error {
					return p.Serve(task, ln, func(_ *loop.Task, s *shard, c *loopnet.Conn) error { return c.Send(fmt.Append(nil, s.index)) })
				})
				testutil.Equal(r, string(testutil.Must(io.ReadAll(early))), "0")
				return ln.Close()
			}))
		})
	})
}

func TestServeReportsOnTheListenersLoopAndWaitsForItsHandlers(t *testing.T) {
	overStreams(t, func(r rig) {
		var reported []error
		ln := r.listen(loopnet.WithErrorHandler(func(err error) {
			testutil.Equal(r, r.task.Loop().Current(), nil)
			reported = append(reported, err)
		}))
		inPool(r.T, r.task, 2, func(p *pool) {
			serving := r.task.Loop().Go(func(task *loop.Task) error {
				return p.Serve(task, ln, func(task *loop.Task, s *shard, c *loopnet.Conn) error {
					testutil.Equal(r, task.Loop(), s.loop)
					_ = c.Send([]byte("+"))
					_, _ = io.ReadAll(c)
					return errBroken
				})
			})
			c := r.dial(ln)
			r.read(c, 1)
			testutil.Check(r, ln.Close())
			testutil.Check(r, r.task.Sleep(10*time.Millisecond))
			testutil.Equal(r, serving.Ready(), false)
			c.Close()
			testutil.Check(r, testutil.Second(serving.Await(r.task)))
			r.until("the error is reported", func() bool { return len(reported) > 0 })
			testutil.ErrorIs(r, reported[0], errBroken)
		})
	})
}

func TestCancellingServeCancelsItsHandlers(t *testing.T) {
	overStreams(t, func(r rig) {
		ln := r.listen()
		inPool(r.T, r.task, 2, func(p *pool) {
			var ended atomic.Int64
			testutil.Check(r, r.task.Group(func(g *loop.Group) error {
				g.Go(func(task *loop.Task) error {
					return p.Serve(task, ln, func(task *loop.Task, _ *shard, c *loopnet.Conn) error {
						defer ended.Add(1)
						_ = c.Send([]byte("+"))
						return forever(task)
					})
				})
				for range 3 {
					r.read(r.dial(ln), 1)
				}
				g.Cancel()
				return nil
			}))
			testutil.Equal(r, ended.Load(), 3)
			testutil.ErrorIs(r, ln.Close(), net.ErrClosed)
		})
	})
}

func TestDrainCoversEveryLoop(t *testing.T) {
	overStreams(t, func(r rig) {
		inPool(r.T, r.task, 2, func(p *pool) {
			for _, patient := range []bool{true, false} {
				ln := r.listen()
				p.OnAccept(ln, func(s *shard, c *loopnet.Conn) { testutil.Check(r, p.Move(c, 1-s.index, greet)) })
				conns := []*loopnet.Conn{r.dial(ln), r.dial(ln)}
				for _, c := range conns {
					r.read(c, 1)
				}
				conns[0].Close()
				if !patient {
					testutil.Equal(r, r.task.Timeout(10*time.Millisecond, func() error { return ln.Drain(r.task) }), loop.ErrElapsed)
					testutil.Check(r, testutil.Second(io.ReadAll(conns[1])))
					continue
				}
				closed := false
				r.task.Loop().CallLater(10*time.Millisecond, func() { closed = conns[1].Close() == nil })
				testutil.Check(r, ln.Drain(r.task))
				testutil.Equal(r, closed, true)
			}
		})
	})
}

func TestMaxConnsCoversEveryLoop(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		r := rig{t, task, "tcp", false}
		ln := r.listen(loopnet.WithMaxConns(2))
		inPool(t, task, 2, func(p *pool) {
			p.OnAccept(ln, greet)
			first, second := r.dial(ln), r.dial(ln)
			r.read(first, 1)
			r.read(second, 1)
			third := r.dial(ln)
			testutil.Check(t, task.Sleep(20*time.Millisecond))
			testutil.Equal(t, ln.Stats().Accepted, 2)
			second.Close()
			testutil.Equal(t, r.read(third, 1), "1")
		})
	})
}

func TestTotalSendLimitCoversEveryLoop(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		const limit = 8 << 20
		r := rig{t, task, "unix", false}
		ln := r.listen(loopnet.WithTotalSendLimit(limit), loopnet.WithLinger(time.Millisecond))
		inPool(t, task, 2, func(p *pool) {
			var reset [2]atomic.Bool
			p.OnAccept(ln, func(s *shard, c *loopnet.Conn) {
				c.OnClose(func(err error) { reset[s.index].Store(errors.Is(err, loopnet.ErrLimit)) })
				_ = c.Send(make([]byte, []int{limit - 1, limit / 2}[s.index]))
			})
			large := r.dial(ln)
			r.until("the first has sent", func() bool { return ln.Stats().Unsent > limit/2 })
			small := r.dial(ln)
			r.until("the largest is reset", reset[0].Load)
			r.read(small, limit/2)
			testutil.Equal(t, reset[1].Load(), false)
			large.Close()
		})
	})
}

// wanderingEcho echoes in seeded pieces, and moves the connection between them: from OnData, and from a timer.
func wanderingEcho(t *testing.T, moves *atomic.Int64) func(*shard, *loopnet.Conn) {
	var serve func(*shard, *loopnet.Conn)
	serve = func(s *shard, c *loopnet.Conn) {
		random := s.loop.Rand()
		move := func() {
			moves.Add(1)
			if err := s.pool.Move(c, random.IntN(s.pool.Len()), serve); err != nil {
				t.Errorf("Move: %v", err)
			}
		}
		c.CallLater(time.Duration(random.IntN(20))*time.Millisecond, move)
		c.OnData(func(data []byte) int {
			n := min(len(data), 1+random.IntN(20_000))
			_ = c.Send(data[:n])
			if random.IntN(3) == 0 {
				move()
			}
			return n
		})
	}
	return serve
}

func TestConnectionsThatMoveAtRandomKeepEveryByte(t *testing.T) {
	overStreams(t, func(r rig) {
		var moves atomic.Int64
		ln := r.listen()
		inPool(r.T, r.task, 3, func(p *pool) {
			p.OnAccept(ln, wanderingEcho(r.T, &moves))
			testutil.Check(r, r.task.Group(func(g *loop.Group) error {
				for client := range 3 {
					g.Go(func(task *loop.Task) error {
						c, sent := r.dial(ln), make([]byte, 1<<20)
						defer c.Close()
						testutil.Must(rand.NewChaCha8([32]byte{byte(client)}).Read(sent))
						testutil.Check(r, errors.Join(c.Send(sent), c.CloseWrite()))
						testutil.Check(r, task.Sleep(5*time.Millisecond)) // so that output piles up
						got, err := io.ReadAll(c)
						testutil.Equal(r, bytes.Equal(got, sent), true)
						return err
					})
				}
				return nil
			}))
		})
		testutil.Equal(r, moves.Load() > 50, true)
		testutil.Equal(r, ln.Stats().Unsent, 0)
	})
}

// pair returns the two ends of a connection on r's loop.
func (r rig) pair() (client, server *loopnet.Conn) {
	ln := r.listen()
	client = r.dial(ln)
	return client, testutil.Must(ln.AcceptConn())
}

func TestTheOldConnIsClosedInSilence(t *testing.T) {
	overStreams(t, func(r rig) {
		inPool(r.T, r.task, 1, func(p *pool) {
			client, c := r.pair()
			c.OnClosing(func(error) { r.Error("OnClosing was called") })
			timer := c.CallLater(time.Hour, func() {})
			c.PauseReading()
			testutil.Check(r, errors.Join(c.Send([]byte("before ")), c.SetDeadline(r.task.Loop().Now()), client.Send([]byte("after")), client.CloseWrite()))
			testutil.Check(r, p.Move(c, 0, func(s *shard, c *loopnet.Conn) {
				s.loop.Go(func(*loop.Task) error {
					defer c.Close()
					return testutil.Second(io.Copy(c, c))
				})
			}))
			c.OnClose(func(error) { r.Error("OnClose was called") })
			testutil.Equal(r, timer.Cancel(), false)
			testutil.ErrorIs(r, c.Send([]byte("x")), net.ErrClosed)
			testutil.ErrorIs(r, p.Move(c, 0, greet), net.ErrClosed)
			testutil.ErrorIs(r, c.Close(), net.ErrClosed)
			testutil.Equal(r, string(testutil.Must(io.ReadAll(client))), "before after")
		})
	})
}

func TestMoveKeepsHalfClosesAndIdleTimeouts(t *testing.T) {
	overStreams(t, func(r rig) {
		inPool(r.T, r.task, 1, func(p *pool) {
			client, c := r.pair()
			testutil.Check(r, client.CloseWrite())
			c.OnEOF(func() {
				testutil.Check(r, p.Move(c, 0, func(_ *shard, c *loopnet.Conn) {
					c.OnEOF(func() { _, _ = c.Send([]byte("EOF again")), c.CloseWrite() })
				}))
			})
			testutil.Equal(r, string(testutil.Must(io.ReadAll(client))), "EOF again")

			for _, set := range []func(*loopnet.Conn, time.Duration){(*loopnet.Conn).SetIdleTimeout, (*loopnet.Conn).SetReadIdleTimeout} {
				_, c := r.pair()
				set(c, 20*time.Millisecond)
				var idle atomic.Bool
				testutil.Check(r, p.Move(c, 0, func(_ *shard, c *loopnet.Conn) {
					c.OnClose(func(err error) { idle.Store(errors.Is(err, loopnet.ErrIdle)) })
				}))
				r.until("it is closed as idle", idle.Load)
			}
		})
	})
}

func TestMoveThatFailsChangesNothing(t *testing.T) {
	overStreams(t, func(r rig) {
		client, c := r.pair()
		var kept *pool
		inPool(r.T, r.task, 1, func(p *pool) {
			kept = p
			reading := loop.Spawn(r.task.Loop(), func(*loop.Task) (string, error) { return r.read(c, 1), nil })
			testutil.Check(r, r.task.Yield())
			testutil.Contains(r, p.Move(c, 0, greet), "a task is waiting")
			testutil.Check(r, client.Send([]byte("ab")))
			testutil.Equal(r, testutil.Must(reading.Await(r.task)), "a")
		})
		testutil.Equal(r, kept.Move(c, 0, greet), loop.ErrClosed)
		testutil.Equal(r, r.read(c, 1), "b")
	})
}

func TestMoveToALoopThatClosesFlushes(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, task *loop.Task) {
		client, c := rig{t, task, "tcp", false}.pair()
		inPool(t, task, 1, func(p *pool) {
			testutil.Check(t, c.Send([]byte("last words")))
			testutil.Check(t, p.Move(c, 0, func(*shard, *loopnet.Conn) { t.Error("a closing loop handed it out") }))
		})
		testutil.Equal(t, string(testutil.Must(io.ReadAll(client))), "last words")
	})
}

func TestPanicAfterMoveInOnDataClosesTheConnection(t *testing.T) {
	overStreams(t, func(r rig) {
		ln := r.listen(loopnet.WithErrorHandler(func(error) {}))
		inPool(r.T, r.task, 2, func(p *pool) {
			p.OnAccept(ln, func(_ *shard, c *loopnet.Conn) {
				c.OnData(func([]byte) int {
					testutil.Check(r, p.Move(c, 1, func(*shard, *loopnet.Conn) { r.Error("it arrived") }))
					panic(errBroken)
				})
			})
			c := r.dial(ln)
			testutil.Check(r, c.Send([]byte("x")))
			_, _ = io.ReadAll(c)
			c.Close()
			testutil.Check(r, ln.Drain(r.task))
		})
	})
}

func TestDialledDatagramSocketMoves(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		n := loopnet.New(task.Loop())
		peer := testutil.Must(n.ListenPacket("udp", "127.0.0.1:0"))
		c := testutil.Must(n.Dial(task, "udp", peer.LocalAddr().String()))
		inPool(t, task, 1, func(p *pool) {
			c.OnData(func([]byte) int {
				testutil.Check(t, p.Move(c, 0, func(_ *shard, c *loopnet.Conn) {
					c.OnData(func(data []byte) int { _ = c.Send(data); return len(data) })
				}))
				return 0
			})
			for _, word := range []string{"first", "second"} {
				testutil.Must(peer.WriteTo([]byte(word), c.LocalAddr()))
				reply := make([]byte, 16)
				size, _, err := peer.ReadFrom(reply)
				testutil.Check(t, err)
				testutil.Equal(t, string(reply[:size]), word)
			}
		})
	})
}

func TestMoveKeepsAnEmptyDatagramThatSelectFound(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		n := loopnet.New(task.Loop())
		peer := testutil.Must(n.ListenPacket("udp", "127.0.0.1:0"))
		c := testutil.Must(n.Dial(task, "udp", peer.LocalAddr().String()))
		inPool(t, task, 1, func(p *pool) {
			for _, word := range []string{"", "second"} {
				testutil.Must(peer.WriteTo([]byte(word), c.LocalAddr()))
			}
			testutil.Must(task.Select(c))
			testutil.Check(t, p.Move(c, 0, func(_ *shard, c *loopnet.Conn) {
				c.OnData(func(data []byte) int { _ = c.Send(data); return len(data) })
			}))
			size, _, err := peer.ReadFrom(make([]byte, 16))
			testutil.Check(t, err)
			testutil.Equal(t, size, 0)
		})
	})
}

func TestHTTPOnAPool(t *testing.T) {
	overStreams(t, func(r rig) {
		ln := r.listen()
		inPool(r.T, r.task, 2, func(p *pool) {
			testutil.Check(r, r.task.Group(func(g *loop.Group) error {
				g.Go(func(task *loop.Task) error {
					return p.Serve(task, ln, func(task *loop.Task, s *shard, c *loopnet.Conn) error {
						handler := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from loop ", s.index) }
						return (&loophttp.Server{Handler: http.HandlerFunc(handler)}).ServeConn(task, c)
					})
				})
				clients := []*loopnet.Conn{r.dial(ln), r.dial(ln)}
				// Had the first ended, its loop would again have fewest, and get the second too.
				r.until("both are placed", func() bool { return ln.Stats().Open == len(clients) })
				for index, c := range clients {
					testutil.Check(r, c.Send([]byte("GET / HTTP/1.1\r\nHost: pool.test\r\nConnection: close\r\n\r\n")))
					testutil.Contains(r, string(testutil.Must(io.ReadAll(c))), "200 OK", fmt.Sprint("from loop ", index))
				}
				return ln.Drain(r.task)
			}))
		})
	})
}

func TestLingeringConnectionsDoNotLetTheClockJump(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, task *loop.Task) {
		r := rig{t, task, "tcp", false}
		task.Loop().CallLater(time.Hour, func() { t.Error("the clock jumped while the pool closed") })
		inPool(t, task, 1, func(p *pool) {
			ln := r.listen()
			const size = 1 << 20 // more than the client's socket takes, and as a rule less than the server's
			p.OnAccept(ln, func(_ *shard, c *loopnet.Conn) { _ = c.Send(make([]byte, size)) })
			c := r.dial(ln)
			testutil.Check(t, task.Sleep(time.Second))
			if ln.Stats().Unsent > 0 {
				r.read(c, size)
			}
		})
	})
}

func TestRedialFollowsAConnectionThatMoves(t *testing.T) {
	for _, when := range []string{"on its way", "after it arrived"} {
		t.Run(when, func(t *testing.T) {
			everywhere(t, func(t *testing.T, task *loop.Task) {
				r := rig{t, task, "tcp", false}
				ln := r.listen()
				inPool(t, task, 2, func(p *pool) {
					var stop func()
					dials := 0
					stop = loopnet.New(task.Loop()).Redial("tcp", ln.Addr().String(), func(c *loopnet.Conn) {
						testutil.Check(t, p.Move(c, 0, func(_ *shard, c *loopnet.Conn) { _ = p.Move(c, 1, greet) }))
						dials++
						if dials == 2 && when == "on its way" {
							stop()
						}
					}, loopnet.WithBackoff(time.Millisecond, time.Millisecond))
					first := testutil.Must(ln.AcceptConn())
					testutil.Equal(t, r.read(first, 1), "1")
					testutil.Check(t, first.Close())

					second := testutil.Must(ln.AcceptConn())
					if when == "after it arrived" {
						testutil.Equal(t, r.read(second, 1), "1")
						stop()
					}
					testutil.Check(t, task.Timeout(5*time.Second, func() error { return testutil.Second(io.ReadAll(second)) }))
					r.until("it has dialled twice", func() bool { return dials == 2 })
				})
			})
		})
	}
}

func TestStatsCountWhatAMovingConnectionHasUnsent(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, task *loop.Task) {
		r := rig{t, task, "tcp", false}
		ln := r.listen()
		client, c := r.dial(ln), testutil.Must(ln.AcceptConn())
		inPool(t, task, 1, func(p *pool) {
			testutil.Check(t, errors.Join(c.Send([]byte("unsent")), p.Move(c, 0, greet)))
			testutil.Equal(t, ln.Stats().Unsent, 6)
			testutil.Equal(t, r.read(client, 7), "unsent0")
			testutil.Equal(t, ln.Stats().Unsent, 0)
		})
	})
}

func TestCloseKeepsAConnectionThatIsOnItsWayToALoop(t *testing.T) {
	for name, serve := range map[string]func(*loop.Task, *pool, *loopnet.Listener) error{
		"OnAccept": func(_ *loop.Task, p *pool, ln *loopnet.Listener) error {
			p.OnAccept(ln, greet)
			return nil
		},
		"Serve": func(task *loop.Task, p *pool, ln *loopnet.Listener) error {
			return p.Serve(task, ln, func(_ *loop.Task, _ *shard, c *loopnet.Conn) error { return c.Send([]byte("0")) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, task *loop.Task) {
				r := rig{t, task, "tcp", false}
				ln := r.listen()
				inPool(t, task, 1, func(p *pool) {
					served := task.Loop().Go(func(task *loop.Task) error { return serve(task, p, ln) })
					testutil.Equal(t, r.read(r.dial(ln), 1), "0")
					defer (*loop.Local[env.Loop](task.Loop(), nil)).BetweenTurns(func() {
						if ln.Stats().Accepted == 2 {
							_ = ln.Close() // it fails after the first time
						}
					})()
					testutil.Equal(t, r.read(r.dial(ln), 1), "0")
					testutil.Must(served.Await(task))
				})
			})
		})
	}
}
