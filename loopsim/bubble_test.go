package loopsim_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/simweb"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
)

// inBubble runs test in the bubble of a new world.
func inBubble(t *testing.T, seed uint64, test func(*testing.T, *loopsim.World)) *loopsim.World {
	w := loopsim.New(seed)
	w.Bubble(t, func(t *testing.T) { test(t, w) })
	return w
}

// runGoroutine runs a script that is goroutine code.
func runGoroutine(t *testing.T, w *loopsim.World, script func(context.Context, *loopstd.Net) error) {
	t.Helper()
	testutil.Check(t, w.Run(simweb.Goroutine(script)))
}

// echoByCallbacks echoes streams and datagrams on port 7.
func echoByCallbacks(_ *loop.Task, n *loopnet.Network) error {
	testutil.Must(n.Listen("tcp", ":7")).OnAccept(func(c *loopnet.Conn) {
		c.OnData(func(data []byte) int {
			_ = c.Send(data) // a peer that has gone needs no echo
			return len(data)
		})
	})
	pc := testutil.Must(n.ListenPacket("udp", ":7"))
	pc.OnPacket(func(data []byte, from net.Addr) { _ = pc.SendTo(data, from) })
	return nil
}

func TestABubbleKeepsOneTimeForTheWorldAndItsGoroutines(t *testing.T) {
	var lines strings.Builder
	w := inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		start := time.Now()
		w.SetTrace(&lines)
		w.SetLatency(time.Second, time.Second)
		w.Host("echo", echoByCallbacks)
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			testutil.Check(t, task.Sleep(time.Minute))
			testutil.Equal(t, time.Since(start), time.Minute)
			testutil.Check(t, loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
				time.Sleep(time.Hour)
				testutil.Equal(t, w.Now().Sub(start), 61*time.Minute)
				w.Logger("client").Info("awake")
				return testutil.Must(n.DialContext(ctx, "tcp", "echo:7")).Close()
			}))
			testutil.Equal(t, task.Loop().Since(start), 61*time.Minute+2*time.Second)
			return nil
		}))
	})
	testutil.Contains(t, &lines, "time=2000-01-01T01:01:00.000Z level=INFO msg=awake")
	testutil.Equal(t, w.Now().Year(), 2000)
}

func TestTheBytesAndSizesOfGoroutinesLeaveTheDigestAlone(t *testing.T) {
	digest := func(seed uint64, size int) uint64 {
		return inBubble(t, seed, func(t *testing.T, w *loopsim.World) {
			w.Host("echo", echoByCallbacks)
			runGoroutine(t, w, func(ctx context.Context, n *loopstd.Net) error {
				for _, network := range []string{"tcp", "udp", "tcp"} {
					conn := testutil.Must(n.DialContext(ctx, network, "echo:7"))
					defer conn.Close()
					data := make([]byte, size)
					_, _ = rand.Read(data) // it never fails
					testutil.Must(conn.Write(data))
					echoed := make([]byte, size)
					testutil.Must(io.ReadFull(conn, echoed))
					testutil.Equal(t, bytes.Equal(echoed, data), true)
				}
				return nil
			})
		}).Digest()
	}
	want := digest(1, 1)
	testutil.Equal(t, digest(1, 60_000), want)
	testutil.Equal(t, digest(2, 1) != want, true)
}

func TestALargeMessageBetweenGoroutinesTakesNoMoreStepsThanASmallOne(t *testing.T) {
	digest := func(size int) uint64 {
		return inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
			w.Host("source", simweb.Goroutine(func(_ context.Context, n *loopstd.Net) error {
				conn := testutil.Must(testutil.Must(n.Listen("tcp", ":1")).Accept())
				defer conn.Close()
				return testutil.Second(conn.Write(make([]byte, size)))
			}))
			runGoroutine(t, w, func(ctx context.Context, n *loopstd.Net) error {
				conn := testutil.Must(n.DialContext(ctx, "tcp", "source:1"))
				testutil.Equal(t, testutil.Must(io.Copy(io.Discard, conn)), int64(size))
				return conn.Close()
			})
		}).Digest()
	}
	testutil.Equal(t, digest(144<<10), digest(1)) // the most that every world's socket buffers hold
}

func TestWhatGoroutinesAskForIsAppliedInOrderOfHostAndSocket(t *testing.T) {
	// One goroutine writes to the sockets of three hosts, in the given order.
	digest := func(order ...int) uint64 {
		return inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
			w.Host("echo", echoByCallbacks)
			var conns [6]net.Conn
			for i, name := range []string{"a", "b", "c"} {
				w.Host(name, simweb.Goroutine(func(ctx context.Context, n *loopstd.Net) error {
					conns[2*i] = testutil.Must(n.DialContext(ctx, "tcp", "echo:7"))
					conns[2*i+1] = testutil.Must(n.DialContext(ctx, "tcp", "echo:7"))
					return nil
				}))
			}
			runGoroutine(t, w, func(context.Context, *loopstd.Net) error {
				time.Sleep(time.Second)
				w.Do(func() {}) // orders the dials before the writes
				for _, i := range order {
					testutil.Must(conns[i].Write([]byte("x")))
				}
				time.Sleep(time.Second)
				return nil
			})
		}).Digest()
	}
	testutil.Equal(t, digest(5, 4, 3, 2, 1, 0), digest(0, 1, 2, 3, 4, 5))
}

func TestDoRunsBetweenStepsAfterWhatWasWrittenBefore(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		w.Do(func() { w.Host("echo", echoByCallbacks) })
		runGoroutine(t, w, func(ctx context.Context, n *loopstd.Net) error {
			conn := testutil.Must(n.DialContext(ctx, "tcp", "echo:7"))
			defer conn.Close()
			time.Sleep(time.Second)
			start := time.Now()
			testutil.Must(conn.Write([]byte("x")))
			w.Do(func() { w.Do(func() { w.SetLatency(time.Hour, time.Hour) }) })
			testutil.Equal(t, time.Since(start), 0)
			testutil.Must(conn.Read(make([]byte, 1)))
			testutil.Equal(t, time.Since(start).Truncate(time.Second), time.Hour) // only the reply was slow

			testutil.Panics(t, "no host", func() { w.Do(func() { w.Crash("nobody") }) })
			w.Do(func() { w.Restart("echo") })
			testutil.ErrorIs(t, testutil.Second(conn.Read(make([]byte, 1))), syscall.ECONNRESET)
			return nil
		})
		w.Do(func() {})
	})
}

func TestDoGetsInWhileAHostStaysBusy(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		done := false
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			go w.Do(func() { done = true })
			for !done {
				testutil.Check(t, task.Yield())
			}
			return nil
		}))
	})
}

func TestMisuseOfBubbleAndDo(t *testing.T) {
	w := inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			do := func() { testutil.Panics(t, "Do: called from a task", func() { w.Do(func() {}) }) }
			do()
			task.Loop().CallSoon(do)
			return task.Sleep(time.Second)
		}))
	})
	testutil.Panics(t, "inside World.Bubble", func() { w.Do(func() {}) })
	testutil.Panics(t, "already", func() { w.Bubble(t, func(*testing.T) {}) })
	testutil.ErrorIs(t, inBubble(t, 1, func(*testing.T, *loopsim.World) {}).Run(echoByCallbacks), loop.ErrClosed)

	w = loopsim.New(1)
	testutil.Panics(t, "inside World.Bubble", func() { w.Do(func() {}) })
	w.Host("early", echoByCallbacks)
	testutil.Panics(t, "before Host", func() { w.Bubble(t, func(*testing.T) {}) })
}

func TestADownHostsGoroutinesAreNotWaitedForAndReachNobody(t *testing.T) {
	ends := map[string]func(*loopsim.World){
		"kill":             func(w *loopsim.World) { w.Kill("victim") },
		"crash":            func(w *loopsim.World) { w.Crash("victim") },
		"end of the world": func(*loopsim.World) {},
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
				var survivor sync.WaitGroup
				survivor.Add(1)
				w.Host("echo", echoByCallbacks)
				w.Host("victim", simweb.Goroutine(func(ctx context.Context, n *loopstd.Net) error {
					defer survivor.Done()
					conn := testutil.Must(n.DialContext(ctx, "tcp", "echo:7"))
					survivor.Go(func() {
						<-ctx.Done()
						testutil.ErrorIs(t, testutil.Second(conn.Write([]byte("x"))), net.ErrClosed)
					})
					testutil.ErrorIs(t, testutil.Second(conn.Read(make([]byte, 1))), net.ErrClosed)
					testutil.Equal(t, ctx.Err(), context.Canceled)
					time.Sleep(time.Minute)
					testutil.ErrorIs(t, testutil.Second(conn.Write([]byte("x"))), net.ErrClosed)
					testutil.ErrorIs(t, testutil.Second(n.DialContext(t.Context(), "tcp", "echo:7")), net.ErrClosed)
					return errors.New("this no longer counts")
				}))
				start := time.Now()
				testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
					testutil.Check(t, task.Sleep(time.Second))
					end(w)
					return task.Sleep(time.Second)
				}))
				testutil.Equal(t, time.Since(start), 2*time.Second)
				survivor.Wait()
			})
		})
	}
}

func TestAStoppingHostsGoroutinesGetAsFarAsTheyCanWithoutTime(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		w.Host("leaver", func(task *loop.Task, _ *loopnet.Network) error {
			return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
				conn := testutil.Must(testutil.Must(n.Listen("tcp", ":1")).Accept())
				task.Loop().Stop()
				<-ctx.Done()
				testutil.Must(io.WriteString(conn, "goodbye"))
				time.Sleep(time.Second)
				testutil.ErrorIs(t, testutil.Second(io.WriteString(conn, ", too late")), net.ErrClosed)
				return nil
			})
		})
		runGoroutine(t, w, func(ctx context.Context, n *loopstd.Net) error {
			conn := testutil.Must(n.DialContext(ctx, "tcp", "leaver:1"))
			testutil.Equal(t, string(testutil.Must(io.ReadAll(conn))), "goodbye")
			return conn.Close()
		})
	})
}

func TestGoroutinesOfDifferentSocketsAreWokenOneAtATime(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		w.SetLatency(time.Millisecond, time.Millisecond)
		w.Host("echo", echoByCallbacks)
		runGoroutine(t, w, func(ctx context.Context, n *loopstd.Net) error {
			var conns []net.Conn
			for range 5 {
				conns = append(conns, testutil.Must(n.DialContext(ctx, "tcp", "echo:7")))
			}
			time.Sleep(time.Second)
			var readers sync.WaitGroup
			var woken testutil.Events
			for i, conn := range conns {
				readers.Go(func() {
					testutil.Must(conn.Write([]byte("x")))
					testutil.Must(conn.Read(make([]byte, 1)))
					woken.Add("%d", i)
				})
			}
			readers.Wait()
			woken.Want(t, "0", "1", "2", "3", "4")
			return nil
		})
	})
}

func TestAGoroutinesPanicAfterACrashFailsTheRun(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		w.Host("victim", simweb.Goroutine(func(context.Context, *loopstd.Net) error {
			time.Sleep(time.Second)
			panic("late")
		}))
		err := w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			w.Crash("victim")
			return task.Sleep(time.Minute)
		})
		testutil.Contains(t, err, "panic: late")
	})
}

func TestAStalledHostSendsNothingForItsGoroutines(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		w.Host("echo", echoByCallbacks)
		runGoroutine(t, w, func(ctx context.Context, n *loopstd.Net) error {
			start := time.Now()
			w.Do(func() { w.Stall("client", time.Minute) })
			short, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			testutil.ErrorIs(t, testutil.Second(n.DialContext(short, "tcp", "echo:7")), context.DeadlineExceeded)
			testutil.Equal(t, time.Since(start), time.Second)
			conn := testutil.Must(n.DialContext(ctx, "tcp", "echo:7"))
			testutil.Equal(t, time.Since(start).Truncate(time.Second), time.Minute)
			return conn.Close()
		})
	})
}

func TestADialThatIsGivenUpLeavesNothingBehind(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		w.Host("echo", echoByCallbacks)
		w.Partition("client", "echo")
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			err := loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				return testutil.Second(n.DialContext(ctx, "tcp", "echo:7"))
			})
			timeout, _ := errors.AsType[net.Error](err)
			testutil.Equal(t, timeout.Timeout(), true)
			testutil.Contains(t, err, "i/o timeout")
			testutil.Check(t, task.Sleep(time.Second))
			testutil.Equal(t, task.Loop().Stats().Tasks, 1)
			return nil
		}))
	})
}

func TestLimitsAndDeadlocksInABubble(t *testing.T) {
	stuck := simweb.Goroutine(func(ctx context.Context, _ *loopstd.Net) error {
		<-ctx.Done()
		return nil
	})
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		err := w.Run(stuck)
		testutil.ErrorIs(t, err, loop.ErrDeadlock)
		testutil.Contains(t, err, "the goroutines:", "TestLimitsAndDeadlocksInABubble.func1")
	})
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		start := time.Now()
		w.SetLimits(100, time.Minute)
		w.Host("sleeper", func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Hour) })
		err := w.Run(stuck)
		testutil.Equal(t, errors.Is(err, loopsim.ErrLimit) && !errors.Is(err, loop.ErrDeadlock), true)
		testutil.Equal(t, time.Since(start), time.Minute)
	})
}

func TestAWorldInSomebodyElsesBubbleKeepsItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, start := loopsim.New(1), time.Now()
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Hour) }))
		testutil.Equal(t, w.Now().Sub(start), time.Hour)
		testutil.Equal(t, time.Since(start), 0)
	})
}

// inPrivateLoop calls fn in a task of a loop that is no host's.
func inPrivateLoop(t *testing.T, fn func()) {
	l := testutil.Must(loop.New())
	defer func() { testutil.Check(t, l.Close()) }()
	testutil.Check(t, l.RunTask(t.Context(), func(*loop.Task) error {
		fn()
		return nil
	}))
}

func TestDoRunsForATaskOfAGoroutinesOwnLoop(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		ran := false
		runGoroutine(t, w, func(context.Context, *loopstd.Net) error {
			inPrivateLoop(t, func() { w.Do(func() { w.Do(func() { ran = true }) }) })
			return nil
		})
		testutil.Equal(t, ran, true)
	})
}

func TestDoPanicsWhereverTheWorldWaitsForItsCaller(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		var got testutil.Events
		do := func(from string) {
			testutil.Panics(t, "Do: called from a task", func() { w.Do(func() {}) })
			got.Add("%s", from)
		}
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			defer do("unwinding")
			do("task")
			testutil.Must(loop.Offload(task.Loop(), func(context.Context) (int, error) {
				do("job")
				return 0, nil
			}).Await(task))
			return task.Park()
		})
		w.Invariant(sync.OnceValue(func() error {
			do("invariant")
			inPrivateLoop(t, func() { do("nested") })
			return nil
		}))
		runGoroutine(t, w, func(context.Context, *loopstd.Net) error {
			time.Sleep(time.Second)
			w.Do(func() { w.Restart("server") })
			time.Sleep(time.Second)
			return nil
		})
		got.Want(t, "task", "invariant", "nested", "job", "unwinding", "task", "job", "unwinding")
	})
}
