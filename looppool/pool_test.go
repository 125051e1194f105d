package looppool_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looppool"
	"github.com/tickloop/tickloop/looptest"
)

var errBroken = errors.New("broken")

func TestRunSetsUpEveryLoopAndClosesThem(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		var closed atomic.Int64
		var kept *pool
		inPool(t, task, 3, func(p *pool) {
			kept = p
			draws := testutil.Must(looppool.Each(task, p, func(task *loop.Task, s *shard) (uint64, error) {
				testutil.Equal(t, task.Loop(), p.Loop(s.index))
				s.loop.OnClose(func() error { closed.Add(1); return nil })
				return s.loop.Rand().Uint64(), nil
			}))
			testutil.Equal(t, len(slices.Compact(draws)), 3)
			testutil.Equal(t, p.Loop(2).Stats().Running, true)
			testutil.ErrorIs(t, p.Loop(2).Close(), loop.ErrRunning)
		})
		testutil.Equal(t, closed.Load(), 3)
		testutil.Equal(t, kept.Post(0, func(*shard) {}), loop.ErrClosed)
		testutil.Equal(t, do(task, kept, 0, nothing), loop.ErrClosed)
		testutil.Equal(t, task.Loop().Stats().Timers, 0)
	})
}

func TestDefaultSize(t *testing.T) {
	size := func(task *loop.Task) (n int) {
		inPool(t, task, 0, func(p *pool) { n = p.Len() })
		return n
	}
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		testutil.Equal(t, size(task), runtime.GOMAXPROCS(0))
		return nil
	}))
	looptest.Run(t, func(task *loop.Task) error {
		testutil.Equal(t, size(task), 2)
		return nil
	})
}

func TestMisusePanics(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		testutil.Panics(t, "negative", func() { inPool(t, task, -1, func(*pool) {}) })
		testutil.Panics(t, "WithClock", func() { inPool(t, task, 1, func(*pool) {}, loop.WithClock(nil)) })
		inPool(t, task, 2, func(p *pool) {
			testutil.Panics(t, "out of range", func() { _ = p.Post(2, func(*shard) {}) })
			testutil.Panics(t, "out of range", func() { _ = do(task, p, -1, nothing) })
		})
	})
}

func TestTouchingAnotherLoopPanicsOnVirtualTime(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, task *loop.Task) {
		inPool(t, task, 2, func(p *pool) {
			touch := func() { p.Loop(1).CallSoon(func() {}) }
			testutil.Panics(t, "belongs to the loop's goroutine", touch)
			testutil.Check(t, do(task, p, 0, func(*loop.Task, *shard) error {
				testutil.Panics(t, "belongs to the loop's goroutine", touch)
				return nil
			}))
		})
	})
}

func TestFailedSetupCancelsTheOthersAndDropsItsMessages(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		err := looppool.Run(task, 3, func(task *loop.Task, p *pool, index int) (*shard, error) {
			if index != 1 {
				return nil, forever(task)
			}
			testutil.Check(t, p.Post(1, func(*shard) { t.Error("a message reached a loop with no state") }))
			return nil, errBroken
		}, func(*pool) error { return errors.New("body ran") })
		testutil.ErrorIs(t, err, errBroken)
		testutil.Equal(t, err.Error(), "looppool: loop 1: broken")
	})
}

func TestFailuresCancelBody(t *testing.T) {
	for want, cause := range map[error]func(*shard){
		errBroken:       func(*shard) { panic(errBroken) },
		loop.ErrStopped: func(s *shard) { s.loop.Stop() },
		loop.ErrClosed:  func(s *shard) { s.loop.Go(func(*loop.Task) error { return loop.ErrClosed }) },
	} {
		everywhere(t, func(t *testing.T, task *loop.Task) {
			err := looppool.Run(task, 2, newShard, func(p *pool) error {
				testutil.Check(t, p.Post(1, cause))
				return forever(task)
			})
			testutil.ErrorIs(t, err, want)
			testutil.Contains(t, err, "loop 1")
			testutil.Equal(t, errors.Is(err, context.Canceled), false)
		})
	}
}

func TestHandlerInOptionsTakesFailures(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		var handled atomic.Int64
		inPool(t, task, 2, func(p *pool) {
			for index := range 2 {
				testutil.Check(t, p.Post(index, func(*shard) { panic(errBroken) }))
				testutil.Check(t, do(task, p, index, nothing))
			}
		}, loop.WithErrorHandler(func(error) { handled.Add(1) }))
		testutil.Equal(t, handled.Load(), 2)
	})
}

func TestClosingReportsItsErrorsAndExcusesItsOwn(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		err := looppool.Run(task, 2, newShard, func(p *pool) error {
			return do(task, p, 1, func(_ *loop.Task, s *shard) error {
				s.loop.OnClose(func() error { return errBroken })
				s.loop.Go(func(task *loop.Task) error {
					_ = forever(task)
					return task.Shield(func() error { return do(task, p, 0, nothing) })
				})
				return nil
			})
		})
		testutil.Equal(t, fmt.Sprint(err), "looppool: loop 1: broken")
	})
}

func TestCloseTimeoutUnwindsAStuckTask(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		cleaned := false
		_ = looppool.Run(task, 1, newShard, func(p *pool) error { // a world does not report the loss
			return do(task, p, 0, func(_ *loop.Task, s *shard) error {
				s.loop.Go(func(task *loop.Task) error {
					defer func() { cleaned = true }()
					return task.Shield(func() error { return forever(task) })
				})
				return nil
			})
		}, loop.WithCloseTimeout(20*time.Millisecond))
		testutil.Equal(t, cleaned, true)
	})
}

func TestCancellingTheTaskCancelsBody(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		testutil.Equal(t, task.Timeout(10*time.Millisecond, func() error {
			return looppool.Run(task, 2, newShard, func(*pool) error { return forever(task) })
		}), loop.ErrElapsed)
	})
}

func TestPanicInBodyClosesTheLoops(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		var first *loop.Loop
		testutil.Panics(t, "broken", func() {
			inPool(t, task, 2, func(p *pool) {
				first = p.Loop(0)
				panic(errBroken)
			})
		})
		testutil.Equal(t, first.Closed(), true)
	})
}

func TestGoexitOnALoopEndsThePool(t *testing.T) {
	for _, clock := range []*loop.FakeClock{nil, loop.NewFakeClock(loop.Autojump())} {
		var first *loop.Loop
		testutil.OnGoroutine(func() {
			err := loop.Run(t.Context(), func(task *loop.Task) error {
				return looppool.Run(task, 2, newShard, func(p *pool) error {
					first = p.Loop(0)
					return do(task, p, 1, func(*loop.Task, *shard) error { runtime.Goexit(); return nil })
				})
			}, loop.WithClock(clock))
			testutil.Contains(t, err, "Goexit")
		})
		testutil.Equal(t, first.Closed(), true)
	}
}

func TestPoolsNest(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		inPool(t, task, 2, func(outer *pool) {
			testutil.Check(t, do(task, outer, 1, func(task *loop.Task, _ *shard) error {
				return looppool.Run(task, 2, newShard, func(inner *pool) error {
					return do(task, inner, 0, func(task *loop.Task, _ *shard) error { return do(task, outer, 0, nothing) })
				})
			}))
		})
	})
}

func TestLoopsShareOneTime(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, task *loop.Task) {
		start := task.Loop().Now()
		inPool(t, task, 3, func(p *pool) {
			slept := testutil.Must(looppool.Each(task, p, func(task *loop.Task, s *shard) (time.Duration, error) {
				if _, err := loop.Offload(s.loop, func(context.Context) (int, error) { return 0, nil }).Await(task); err != nil {
					return 0, err
				}
				err := task.Sleep(time.Duration(s.index+1) * time.Hour)
				return s.loop.Since(start).Round(time.Minute), errors.Join(err, task.Settle())
			}))
			testutil.Equal(t, fmt.Sprint(slept), "[1h0m0s 2h0m0s 3h0m0s]")
		})
		testutil.Equal(t, task.Loop().Since(start).Round(time.Minute), 3*time.Hour)
	})
}

func TestHoldOnOneLoopStopsTheClockOfAll(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		inPool(t, task, 2, func(p *pool) {
			var released atomic.Bool
			release := p.Loop(1).Hold("a goroutine")
			time.AfterFunc(20*time.Millisecond, func() {
				released.Store(true)
				release()
			})
			testutil.Check(t, task.Sleep(time.Hour))
			testutil.Equal(t, released.Load(), true)
		})
		return nil
	})
}

func TestDeadlockAcrossLoopsIsOneReport(t *testing.T) {
	err := loop.Run(t.Context(), func(task *loop.Task) error {
		return looppool.Run(task, 2, func(task *loop.Task, p *pool, index int) (*shard, error) {
			task.SetName(fmt.Sprint("setup ", index))
			return nil, do(task, p, 1-index, nothing)
		}, func(*pool) error { return nil })
	}, loop.WithClock(loop.NewFakeClock(loop.Autojump())))
	testutil.ErrorIs(t, err, loop.ErrDeadlock)
	testutil.Contains(t, err, `loop "pool/0"`, `"setup 0" waits in looppool.Call`, `loop "pool/1"`, `"setup 1"`)
}

func TestDumpOfAPoolsLoop(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		inPool(t, task, 2, func(p *pool) {
			testutil.Check(t, do(task, p, 1, func(_ *loop.Task, s *shard) error {
				s.loop.CallLater(time.Hour, func() {})
				return nil
			}))
			var dump strings.Builder
			p.Loop(1).Dump(&dump)
			testutil.Contains(t, &dump, `/1":`, "timer due in")
		})
	})
}

func TestOwnerNeverChanges(t *testing.T) {
	keys := []string{"", "a", "b", "user:1", "user:2", "the quick brown fox", "\x00\xff", "ключ"}
	looptest.Run(t, func(task *loop.Task) error {
		for n, want := range map[int]string{1: "[0 0 0 0 0 0 0 0]", 2: "[1 0 0 0 0 1 1 1]", 7: "[6 0 1 1 3 4 4 4]", 64: "[61 0 15 12 30 39 41 37]"} {
			inPool(t, task, n, func(p *pool) {
				var owners []int
				for _, key := range keys {
					owners = append(owners, p.Owner(key))
				}
				testutil.Equal(t, fmt.Sprint(owners), want)

				const share = 1000
				counts := make([]int, n)
				for i := range n * share {
					counts[p.Owner(fmt.Sprint("key", i))]++
				}
				if slices.Min(counts) < share*85/100 || slices.Max(counts) > share*115/100 {
					t.Errorf("keys are spread unevenly: %v", counts)
				}
			})
		}
		return nil
	})
}
