package loopsync_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

// consume starts a task that passes items to got until jobs is closed, and begins each Recv with a Select if told to.
func consume(l *loop.Loop, jobs *loopsync.Chan[int], selects bool, got func(item int)) *loop.Future[struct{}] {
	return l.Go(func(task *loop.Task) error {
		for {
			if selects {
				if _, err := task.Select(jobs); err != nil {
					return err
				}
			}
			item, err := jobs.Recv(task)
			if err == loopsync.ErrClosed {
				return nil
			} else if err != nil {
				return err
			}
			got(item)
		}
	})
}

func TestRecvAndSelectAreServedInTheOrderTheyCame(t *testing.T) {
	for _, capacity := range []int{0, 1, 8} {
		for _, styles := range [][]bool{{true, false}, {false, true}, {true, false, false, true, true}} {
			t.Run(fmt.Sprint(capacity, styles), func(t *testing.T) {
				inTask(t, func(task *loop.Task, l *loop.Loop) {
					jobs, takers := loopsync.NewChan[int](capacity), map[int]int{}
					for i, selects := range styles {
						consume(l, jobs, selects, func(item int) { takers[item] = i })
					}
					for item := range 100 {
						testutil.Check(t, task.Settle())
						testutil.Check(t, jobs.Send(task, item))
					}
					testutil.Check(t, task.Settle())
					for item := range 100 {
						testutil.Equal(t, takers[item], item%len(styles))
					}
				})
			})
		}
	}
}

func TestRandomMixOfRecvAndSelectLosesNoItemAndStarvesNobody(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			jobs, received := loopsync.NewChan[int](rng.IntN(4)), 0
			taken := make([][]int, 2+rng.IntN(3))
			var consumers []*loop.Future[struct{}]
			for i := range taken {
				l.Go(func(task *loop.Task) error { return testutil.Second(task.Select(jobs)) }) // only looks
				consumers = append(consumers, consume(l, jobs, rng.IntN(2) == 0, func(item int) { taken[i] = append(taken[i], item) }))
			}
			testutil.Check(t, task.Settle())
			for item := range 100 {
				if rng.IntN(2) == 0 || jobs.TrySend(item) != nil {
					testutil.Check(t, jobs.Send(task, item))
				}
				if rng.IntN(4) == 0 {
					testutil.Check(t, task.Yield())
				}
			}
			jobs.Close()
			for i, items := range taken {
				testutil.Must(consumers[i].Await(task))
				if len(items) == 0 || !slices.IsSorted(taken[i]) {
					t.Errorf("seed %d: task %d took %v", seed, i, taken[i])
				}
				received += len(taken[i])
			}
			testutil.Equal(t, received, 100)
		})
	}
}
