package loopsync_test

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/polltest"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/poller"
)

// On real time, a task in Recv sleeps in the place of a loop that has nothing else to do.

// onRealLoops runs test with a loop that sleeps on a channel, and with one that needs its poller.
func onRealLoops(t *testing.T, test func(*testing.T, *loop.Loop), opts ...loop.Option) {
	for timers, name := range []string{"bare", "with a timer"} {
		t.Run(name, func(t *testing.T) {
			l := testutil.Must(loop.New(opts...))
			for range timers {
				l.CallLater(time.Hour, func() {})
			}
			test(t, l)
			testutil.Check(t, l.Close())
		})
	}
}

// recvWhile receives a value that is sent once fn, which starts when the loop has slept, has returned.
func recvWhile(task *loop.Task, fn func()) error {
	l, ch := task.Loop(), make(chan int, 1)
	idle := l.Stats().Idle
	go func() {
		for l.Stats().Idle == idle && l.Stats().Running {
			time.Sleep(50 * time.Microsecond)
		}
		fn()
		ch <- 1
	}()
	return testutil.Second(loopsync.Recv(task, ch))
}

// warmUp has goroutines end enough sleeps for the loop to expect more of that.
func warmUp(t *testing.T, task *loop.Task) {
	for range 8 {
		testutil.Check(t, recvWhile(task, func() {}))
	}
}

func recvForever(task *loop.Task) error { return testutil.Second(loopsync.Recv[int](task, nil)) }

func TestRecvOnAnIdleLoopNeedsNoGoroutine(t *testing.T) {
	onRealLoops(t, func(t *testing.T, l *loop.Loop) {
		if l.Stats().Timers > 0 {
			polltest.SkipUnlessRelays(t)
		}
		testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
			stacks := make([]byte, 1<<20)
			for range 100 {
				var n int
				testutil.Check(t, recvWhile(task, func() { n = runtime.Stack(stacks, true) }))
				if !strings.Contains(string(stacks[:n]), "(*receiver[") {
					return nil
				}
			}
			t.Error("every Recv had a goroutine")
			return nil
		}))
	})
}

func TestIdleRecvHoldsUpNothing(t *testing.T) {
	soon := func(fn func()) { time.AfterFunc(time.Millisecond, fn) }
	for name, arrange := range map[string]func(t *testing.T, l *loop.Loop, fn func()){
		"callback":  func(_ *testing.T, l *loop.Loop, fn func()) { l.CallSoon(fn) },
		"due timer": func(_ *testing.T, l *loop.Loop, fn func()) { l.CallLater(0, fn) },
		"timer":     func(_ *testing.T, l *loop.Loop, fn func()) { l.CallLater(time.Millisecond, fn) },
		"post":      func(t *testing.T, l *loop.Loop, fn func()) { testutil.Check(t, l.Post(fn)) },
		"late post": func(_ *testing.T, l *loop.Loop, fn func()) { soon(l.Notice(fn)) },
		"socket": func(t *testing.T, l *loop.Loop, fn func()) {
			a, b := testutil.SocketPair(t)
			var w *loop.Watch
			sent := make(chan struct{})
			w = testutil.Must(l.Watch(a, poller.Read, func(poller.Interest) {
				<-sent
				testutil.Check(t, w.Close())
				fn()
			}))
			soon(func() {
				defer close(sent)
				testutil.Must(unix.Write(b, []byte{1}))
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onRealLoops(t, func(t *testing.T, l *loop.Loop) {
				testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
					warmUp(t, task)
					ch := make(chan int) // so the send blocks the loop unless somebody receives
					arrange(t, l, func() { ch <- 7 })
					testutil.Equal(t, testutil.Must(loopsync.Recv(task, ch)), 7)
					return nil
				}))
			})
		})
	}
}

func TestIdleRecvKeepsNoRunMethodFromReturning(t *testing.T) {
	for name, run := range map[string]func(*testing.T, *loop.Loop){
		"Stop": func(t *testing.T, l *loop.Loop) {
			l.Go(func(task *loop.Task) error {
				warmUp(t, task)
				l.Stop()
				return recvForever(task)
			})
			testutil.Check(t, l.Run(t.Context()))
		},
		"RunFor": func(t *testing.T, l *loop.Loop) {
			l.Go(recvForever)
			testutil.Check(t, l.RunFor(time.Millisecond))
		},
		"RunOnce": func(t *testing.T, l *loop.Loop) {
			l.Go(recvForever)
			testutil.Check(t, l.RunOnce())
		},
		"main ends in the same turn": func(t *testing.T, l *loop.Loop) {
			testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
				warmUp(t, task)
				first := l.Go(func(*loop.Task) error { return nil })
				l.CallSoon(func() { l.Go(recvForever) })
				return testutil.Second(first.Await(task))
			}))
		},
		"an error is reported": func(t *testing.T, l *loop.Loop) {
			l.Go(func(task *loop.Task) error {
				warmUp(t, task)
				l.Report(loopsync.ErrWouldBlock)
				return recvForever(task)
			})
			testutil.ErrorIs(t, l.Run(t.Context()), loopsync.ErrWouldBlock)
		},
		"the context ends": func(t *testing.T, l *loop.Loop) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			testutil.ErrorIs(t, l.RunTask(ctx, func(task *loop.Task) error {
				warmUp(t, task)
				time.AfterFunc(time.Millisecond, cancel)
				return recvForever(task)
			}), context.Canceled)
		},
		"a timeout": func(t *testing.T, l *loop.Loop) {
			testutil.ErrorIs(t, l.RunTask(t.Context(), func(task *loop.Task) error {
				warmUp(t, task)
				return testutil.Second(recvWithin(task, time.Millisecond, nil))
			}), loop.ErrElapsed)
		},
	} {
		t.Run(name, func(t *testing.T) { onRealLoops(t, run) })
	}
}

func TestIdleRecvLooksLikeAnyOtherWait(t *testing.T) {
	onRealLoops(t, func(t *testing.T, l *loop.Loop) {
		testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
			warmUp(t, task)
			return recvWhile(task, func() {
				time.Sleep(10 * time.Millisecond)
				var dump strings.Builder
				turns := l.Stats().Turns
				l.Dump(&dump)
				testutil.Contains(t, dump.String(), "task waits in loopsync.Recv")
				time.Sleep(10 * time.Millisecond)
				turns = l.Stats().Turns - turns
				if turns > 5 {
					t.Errorf("the idle loop took %d turns", turns)
				}
			})
		}))
	})
}

func TestCallbackFindsAWaitingRecvReadyForASend(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	test := func(t *testing.T, l *loop.Loop) {
		const rounds = 20
		missed := 0
		testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
			for range rounds {
				ch := make(chan int)
				trySend := func() {
					select {
					case ch <- 1:
					default:
						missed++
						close(ch)
					}
				}
				if l.Stats().Timers > 0 {
					warmUp(t, task)
				}
				l.CallLater(time.Millisecond, trySend)
				_, _ = loopsync.Recv(task, ch)

				ch = make(chan int)
				l.CallSoon(trySend)
				_, _ = loopsync.Recv(task, ch)
			}
			return nil
		}))
		if missed > rounds/4 { // as with any receiver, the scheduler may preempt it on its way
			t.Errorf("%d of %d sends found no receiver", missed, 2*rounds)
		}
	}
	onRealLoops(t, test)
	t.Run("fake clock", func(t *testing.T) {
		l := testutil.Must(loop.New(loop.WithClock(loop.NewFakeClock(loop.Autojump()))))
		test(t, l)
		testutil.Check(t, l.Close())
	})
}

func TestTimerCancelledBeforeAnIdleRecvIsNoLag(t *testing.T) {
	l := testutil.Must(loop.New())
	testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
		l.CallLater(time.Millisecond, func() {}).Cancel()
		testutil.Check(t, recvWhile(task, func() { time.Sleep(2 * time.Millisecond) }))
		l.CallLater(time.Hour, func() {})
		testutil.Equal(t, l.Stats().TimerLag, 0)
		return nil
	}))
	testutil.Check(t, l.Close())
}

func TestStallIsNoticedAfterAnIdleRecv(t *testing.T) {
	var stalled atomic.Bool
	onRealLoops(t, func(t *testing.T, l *loop.Loop) {
		testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
			warmUp(t, task)
			testutil.Check(t, recvWhile(task, func() { time.Sleep(20 * time.Millisecond) }))
			for stalled.Store(false); !stalled.Load(); {
				time.Sleep(time.Millisecond)
			}
			return nil
		}))
	}, loop.WithStallHandler(5*time.Millisecond, func([]byte) { stalled.Store(true) }))
}

func TestTasksThatShareAStreamLoseNothingToTheirTimeouts(t *testing.T) {
	const items = 3000
	for _, tasks := range []int{1, 5} {
		onRealLoops(t, func(t *testing.T, l *loop.Loop) {
			ch, seen := make(chan int), map[int]bool{}
			go func() {
				defer close(ch)
				for i := range items {
					ch <- i
				}
			}()
			consume := func(task *loop.Task) error {
				for i := 0; ; i++ {
					switch v, err := recvWithin(task, time.Duration(i%7*i%50)*time.Microsecond, ch); err {
					case nil:
						testutil.Equal(t, seen[v], false)
						seen[v] = true
					case loopsync.ErrClosed:
						return nil
					default:
						testutil.Equal(t, err, loop.ErrElapsed)
					}
				}
			}
			testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
				return task.Group(func(g *loop.Group) error {
					for range tasks {
						g.Go(consume)
					}
					return nil
				})
			}))
			testutil.Equal(t, len(seen), items)
		})
	}
}
