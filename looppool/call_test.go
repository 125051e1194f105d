package looppool_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looppool"
	"github.com/tickloop/tickloop/looptest"
)

func logOf(t *loop.Task, p *pool, index int) []int {
	return testutil.Must(looppool.Call(t, p, index, func(_ *loop.Task, s *shard) ([]int, error) { return slices.Clone(s.log), nil }))
}

func TestPostsAndCallsBeginInOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		inPool(t, task, 2, func(p *pool) {
			testutil.Check(t, task.Group(func(g *loop.Group) error {
				for i := range 200 {
					g.Go(func(task *loop.Task) error {
						if i%3 == 0 {
							return p.Post(1, func(s *shard) { s.log = append(s.log, i) })
						}
						return do(task, p, 1, func(task *loop.Task, s *shard) error {
							s.log = append(s.log, i)
							return task.Yield()
						})
					})
				}
				return nil
			}))
			log := logOf(task, p, 1)
			testutil.Equal(t, len(log), 200)
			testutil.Equal(t, slices.IsSorted(log), true)
		})
	})
}

func TestMessagesWaitForSetupUpToTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		testutil.Check(t, looppool.Run(task, 2, func(task *loop.Task, p *pool, index int) (*shard, error) {
			if index == 0 {
				for i := range 3 {
					testutil.Check(t, p.Post(0, func(s *shard) { s.log = append(s.log, i) }))
					testutil.Check(t, do(task, p, 1, nothing)) // a reply does not wait
				}
				testutil.ErrorIs(t, p.Post(0, func(*shard) {}), loop.ErrBacklog)
				testutil.ErrorIs(t, do(task, p, 0, nothing), loop.ErrBacklog)
				testutil.Equal(t, p.Loop(0).Stats().Backlog >= 3, true)
			}
			return newShard(task, p, index)
		}, func(p *pool) error {
			testutil.Equal(t, fmt.Sprint(logOf(task, p, 0)), "[0 1 2]")
			return nil
		}, loop.WithPostLimit(3)))
	})
}

func TestAcceptedPostsRunAlthoughThePoolCloses(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		ran := 0
		inPool(t, task, 1, func(p *pool) {
			for range 100 {
				testutil.Check(t, p.Post(0, func(*shard) { ran++ }))
			}
		})
		testutil.Equal(t, ran, 100)
	})
}

func TestPostsFromGoroutinesRaceWithClosing(t *testing.T) {
	var accepted, ran atomic.Int64
	var posters sync.WaitGroup
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		return looppool.Run(task, 2, newShard, func(p *pool) error {
			for index := range 2 {
				posters.Go(func() {
					for i := 0; i < 50_000 && p.Post(index, func(*shard) { ran.Add(1) }) == nil; i++ {
						accepted.Add(1)
					}
				})
			}
			return task.Sleep(time.Millisecond)
		})
	}))
	posters.Wait()
	testutil.Equal(t, ran.Load(), accepted.Load())
}

func TestCallReturnsErrorsAndPanics(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		inPool(t, task, 2, func(p *pool) {
			testutil.Equal(t, do(task, p, 0, func(*loop.Task, *shard) error { return errBroken }), errBroken)
			_, panicked := errors.AsType[*loop.PanicError](do(task, p, 0, func(*loop.Task, *shard) error { panic("bug") }))
			testutil.Equal(t, panicked, true)
		})
	})
}

func TestLoopsCallEachOtherAndThemselves(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		var descend func(depth int) func(*loop.Task, *shard) (int, error)
		descend = func(depth int) func(*loop.Task, *shard) (int, error) {
			return func(task *loop.Task, s *shard) (int, error) {
				if depth == 0 {
					return 0, nil
				}
				below, err := looppool.Call(task, s.pool, (s.index+depth/2)%2, descend(depth-1))
				return below + 1, err
			}
		}
		inPool(t, task, 2, func(p *pool) {
			testutil.Equal(t, fmt.Sprint(testutil.Must(looppool.Each(task, p, descend(20)))), "[20 20]")
		})
	})
}

func TestCancelledCallWaitsForItsCleanUp(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		inPool(t, task, 2, func(p *pool) {
			began, cleaned := false, false
			err := task.Timeout(30*time.Millisecond, func() error {
				return do(task, p, 1, func(task *loop.Task, _ *shard) error {
					began = true
					err := forever(task)
					cleaned = task.Shield(func() error { return task.Sleep(5 * time.Millisecond) }) == nil
					return err
				})
			})
			testutil.Equal(t, err, loop.ErrElapsed)
			testutil.Equal(t, cleaned, began)
		})
	})
}

func TestCallThatIsCancelledInTheQueueNeverBegins(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		testutil.Check(t, looppool.Run(task, 1, func(task *loop.Task, p *pool, index int) (*shard, error) {
			testutil.Equal(t, task.Timeout(5*time.Millisecond, func() error {
				return do(task, p, 0, func(*loop.Task, *shard) error { t.Error("it began"); return nil })
			}), loop.ErrElapsed)
			return newShard(task, p, index)
		}, func(p *pool) error { return do(task, p, 0, nothing) }))
	})
}

func TestCallToALoopThatCloses(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		var called error
		err := looppool.Run(task, 2, newShard, func(p *pool) error {
			called = task.Shield(func() error {
				return do(task, p, 1, func(task *loop.Task, s *shard) error {
					s.loop.Stop()
					return forever(task)
				})
			})
			return nil
		})
		testutil.Equal(t, called, loop.ErrClosed)
		testutil.ErrorIs(t, err, loop.ErrStopped)
	})
}

func TestEachCancelsTheOthersAtTheFirstError(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) {
		inPool(t, task, 3, func(p *pool) {
			results, err := looppool.Each(task, p, func(task *loop.Task, s *shard) (int, error) {
				if s.index == 1 {
					return 0, errBroken
				}
				return 0, forever(task)
			})
			testutil.Equal(t, err, errBroken)
			testutil.Equal(t, len(results), 0)
		})
	})
}

func TestCallAndSubmitFromOutsideThePool(t *testing.T) {
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		return looppool.Run(task, 2, newShard, func(p *pool) error {
			return testutil.Second(loop.Offload(task.Loop(), func(ctx context.Context) (int, error) {
				if err := loop.Run(ctx, func(task *loop.Task) error { return do(task, p, 1, nothing) }); err != nil {
					return 0, err
				}
				return loop.Submit(ctx, p.Loop(0), func(*loop.Task) (int, error) { return 0, nil })
			}).Await(task))
		})
	}))
}

func TestMessagesTakeNoTimeOnAFakeClock(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		task.Loop().CallLater(1, func() {})
		inPool(t, task, 2, func(p *pool) { logOf(task, p, 1) })
		testutil.Equal(t, task.Loop().Clock().Elapsed(), 0)
		return nil
	})
}

func TestMessagesAllocateNoMoreThanTheyNeed(t *testing.T) {
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		inPool(t, task, 1, func(p *pool) {
			testutil.Equal(t, testing.AllocsPerRun(200, func() {
				_ = p.Post(0, func(*shard) {})
				_, _ = looppool.Call(task, p, 0, func(*loop.Task, *shard) (int, error) { return 0, nil })
			}), 1)
		})
		return nil
	}))
}
