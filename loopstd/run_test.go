package loopstd_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
	"github.com/tickloop/tickloop/looptest"
)

func TestRunReturnsHowItsFunctionEnded(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) error {
		run := func(fn func() error) error {
			return loopstd.Run(task, func(context.Context, *loopstd.Net) error { return fn() })
		}
		testutil.Equal(t, run(func() error { return nil }), nil)
		testutil.Equal(t, run(func() error { return net.ErrClosed }), net.ErrClosed)
		testutil.Contains(t, run(func() error { runtime.Goexit(); return nil }), "Goexit")
		panicked, ok := errors.AsType[*loop.PanicError](run(func() error { panic("broken") }))
		testutil.Equal(t, ok, true)
		testutil.Contains(t, panicked, "broken", "run_test.go")
		testutil.Panics(t, "nil function", func() { _ = loopstd.Run(task, nil) })
		return nil
	})
}

func TestOnlyTheRealClockGetsTheSocketsOfPackageNet(t *testing.T) {
	withNet(t, everywhere, func(t *testing.T, n *loopstd.Net) {
		conn, _ := pair(t, n)
		_, isSystem := conn.(*net.TCPConn)
		testutil.Equal(t, isSystem, strings.HasSuffix(t.Name(), "/real"))
	})
}

func TestCancellingClosesListenersAndWaitsForTheFunction(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) error {
		l := task.Loop()
		peer := testutil.Must(loopnet.New(l).Listen("tcp", anyPort))
		peer.OnAccept(func(c *loopnet.Conn) {
			testutil.Check(t, c.Send([]byte("still here")))
			c.Close()
		})
		var run *loop.Future[struct{}]
		run = l.Go(func(task *loop.Task) error {
			return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
				dialled, accepted := pair(t, n)
				ln, packets := testutil.Must(n.Listen("tcp", anyPort)), testutil.Must(n.ListenPacket("udp", anyPort))
				testutil.Check(t, l.Post(func() { run.Cancel() }))
				_, err := ln.Accept()
				testutil.Equal(t, ctx.Err(), context.Canceled)

				_, _, readErr := packets.ReadFrom(make([]byte, 1))
				testutil.ErrorIs(t, readErr, net.ErrClosed)
				testutil.ErrorIs(t, testutil.Second(n.Listen("tcp", anyPort)), net.ErrClosed)
				testutil.ErrorIs(t, testutil.Second(n.ListenPacket("udp", anyPort)), net.ErrClosed)
				testutil.Must(dialled.Write([]byte("x")))
				testutil.Must(accepted.Read(make([]byte, 1)))
				late := testutil.Must(n.DialContext(t.Context(), "tcp", peer.Addr().String()))
				defer late.Close()
				testutil.Equal(t, string(testutil.Must(io.ReadAll(late))), "still here")
				return err
			})
		})
		testutil.Equal(t, testutil.Second(run.Await(task)), context.Canceled)
		return nil
	})
}

func TestReturningEndsTheContextAndTheListenersButNoConnection(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) error {
		var first context.Context
		var firstNet *loopstd.Net
		var ln net.Listener
		var dialled, accepted net.Conn
		testutil.Check(t, loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
			first, firstNet, ln = ctx, n, testutil.Must(n.Listen("tcp", anyPort))
			dialled, accepted = pair(t, n) // its listener is closed, and is forgotten as more come
			for range 4 {
				testutil.Must(n.ListenPacket("udp", anyPort)).Close()
			}
			return nil
		}))
		testutil.Equal(t, first.Err(), context.Canceled)
		return loopstd.Run(task, func(context.Context, *loopstd.Net) error {
			testutil.ErrorIs(t, testutil.Second(ln.Accept()), net.ErrClosed)
			testutil.ErrorIs(t, testutil.Second(firstNet.Listen("tcp", anyPort)), net.ErrClosed)
			testutil.Must(dialled.Write([]byte("x")))
			return testutil.Second(accepted.Read(make([]byte, 1)))
		})
	})
}

func TestRunInACancelledScopeDoesNothing(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		return task.Group(func(g *loop.Group) error {
			g.Cancel()
			testutil.Equal(t, loopstd.Run(task, func(context.Context, *loopstd.Net) error { panic("called") }), context.Canceled)
			return nil
		})
	})
}

func TestCloseWaitsForTheFunction(t *testing.T) {
	var took time.Duration
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		peer := testutil.Must(loopnet.New(task.Loop()).Listen("tcp", anyPort))
		start := time.Now()
		task.Loop().Go(func(task *loop.Task) error {
			return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
				<-ctx.Done()
				time.Sleep(4 * time.Second)
				testutil.Must(n.DialContext(context.WithoutCancel(ctx), "tcp", peer.Addr().String())).Close()
				took = time.Since(start)
				return nil
			})
		})
		return task.Sleep(time.Second)
	})
	testutil.Equal(t, took, 5*time.Second)
}

func TestCloseNamesAFunctionThatIsLeft(t *testing.T) {
	for _, clock := range []*loop.FakeClock{nil, loop.NewFakeClock()} {
		release := make(chan struct{})
		err := loop.Run(t.Context(), func(task *loop.Task) error {
			task.Loop().Go(func(task *loop.Task) error {
				return loopstd.Run(task, func(context.Context, *loopstd.Net) error {
					<-release
					return nil
				})
			})
			return task.Yield()
		}, loop.WithClock(clock), loop.WithCloseTimeout(time.Millisecond))
		close(release)
		testutil.Contains(t, err, "left a goroutine", "TestCloseNamesAFunctionThatIsLeft", "run_test.go")
	}
}

func TestRunHoldsAFakeClockAndNamesBubble(t *testing.T) {
	clock := loop.NewFakeClock(loop.Autojump(), loop.FreezeWhileBusy())
	looptest.Run(t, func(task *loop.Task) error {
		task.Loop().CallLater(time.Hour, func() {})
		return loopstd.Run(task, func(context.Context, *loopstd.Net) error {
			time.Sleep(5 * time.Millisecond)
			var dump strings.Builder
			task.Loop().Dump(&dump)
			testutil.Contains(t, &dump, "holds the clock", "looptest.Bubble")
			testutil.Equal(t, clock.Elapsed(), 0)
			return nil
		})
	}, loop.WithClock(clock))
}

func TestRunFailsInAWorldWithNoBubble(t *testing.T) {
	err := loopsim.New(1).Run(func(task *loop.Task, _ *loopnet.Network) error {
		return loopstd.Run(task, func(context.Context, *loopstd.Net) error { panic("called") })
	})
	testutil.Contains(t, err, "loopstd: Run", "World.Bubble")
}

func TestAnOnCloseHookCanStillRunGoroutines(t *testing.T) {
	for name, where := range map[string]setting{"real clock": onRealClock, "fake clock": onFakeClock, "bubble": inBubble} {
		t.Run(name, func(t *testing.T) {
			var received []byte
			where(t, func(t *testing.T, task *loop.Task) error {
				exchange := func(_ context.Context, n *loopstd.Net) (err error) {
					dialled, accepted := pair(t, n)
					testutil.Must(io.WriteString(dialled, "goodbye"))
					testutil.Check(t, dialled.Close())
					received, err = io.ReadAll(accepted)
					return errors.Join(err, accepted.Close())
				}
				l := task.Loop()
				l.OnClose(func() error {
					l.Go(func(task *loop.Task) error {
						return task.Shield(func() error { return loopstd.Run(task, exchange) })
					})
					return nil
				})
				return loopstd.Run(task, func(context.Context, *loopstd.Net) error { return nil })
			})
			testutil.Equal(t, string(received), "goodbye")
		})
	}
}

func TestACancelledRunKeepsAFailureThatIsJoinedToAClosedListener(t *testing.T) {
	errFlush := errors.New("cannot flush")
	everywhere(t, func(t *testing.T, task *loop.Task) error {
		cancelledRun := func(other error) (err error) {
			testutil.Check(t, task.Group(func(g *loop.Group) error {
				cancel := task.Loop().Notice(g.Cancel)
				err = loopstd.Run(task, func(_ context.Context, n *loopstd.Net) error {
					ln := testutil.Must(n.Listen("tcp", anyPort))
					cancel()
					return errors.Join(testutil.Second(ln.Accept()), other)
				})
				return nil
			}))
			return err
		}
		testutil.ErrorIs(t, cancelledRun(errFlush), errFlush)
		testutil.Equal(t, cancelledRun(context.Canceled), context.Canceled)
		return nil
	})
}
