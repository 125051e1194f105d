package loopsync_test

import (
	"runtime/metrics"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

const manyWaiters = 10_000

// A resumptionCounter is a source that is never ready. Select unsubscribes from it whenever its task resumes.
type resumptionCounter struct{ n int }

func (*resumptionCounter) Ready() bool              { return false }
func (*resumptionCounter) Subscribe(loop.Waker)     {}
func (c *resumptionCounter) Unsubscribe(loop.Waker) { c.n++ }

func TestOneItemResumesOneSelectingTask(t *testing.T) {
	for _, capacity := range []int{0, 1} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			const items = 20
			var quit loopsync.Event
			var resumed resumptionCounter
			jobs, received := loopsync.NewChan[int](capacity), 0
			for range manyWaiters {
				l.Go(func(task *loop.Task) error {
					for {
						if i, err := task.Select(&quit, jobs, &resumed); i != 1 {
							return err
						}
						received += testutil.Must(jobs.Recv(task))
					}
				})
			}
			testutil.Check(t, task.Settle())
			for range items {
				testutil.Check(t, jobs.Send(task, 1))
				testutil.Check(t, task.Settle())
			}
			testutil.Equal(t, received, items)
			testutil.Equal(t, resumed.n, items)
		})
	}
}

func TestOneReleaseResumesOneWaitingTask(t *testing.T) {
	var m loopsync.Mutex
	s, in, out := loopsync.NewSemaphore(0), loopsync.NewChan[int](0), loopsync.NewChan[int](0)
	for name, c := range map[string]struct {
		wait    func(*loop.Task) error
		release func()
	}{
		"Mutex":     {m.Lock, m.Unlock},
		"Semaphore": {s.Acquire, s.Release},
		"Recv":      {func(t *loop.Task) error { return testutil.Second(in.Recv(t)) }, func() { _ = in.TrySend(1) }},
		"Send":      {func(t *loop.Task) error { return out.Send(t, 1) }, func() { _, _ = out.TryRecv() }},
	} {
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			if name == "Mutex" {
				testutil.Check(t, m.Lock(task))
			}
			tasks, wakers := make([]*loop.Task, 0, manyWaiters), make([]loop.Waker, 0, manyWaiters)
			for range manyWaiters {
				l.Go(func(task *loop.Task) error {
					tasks, wakers = append(tasks, task), append(wakers, task.Waker())
					return c.wait(task)
				})
			}
			testutil.Check(t, task.Settle())
			c.release()
			testutil.Check(t, task.Settle())
			resumed := 0
			for i, waiter := range tasks {
				if waiter.Waker() != wakers[i] { // a task gets a new Waker each time it resumes
					resumed++
				}
			}
			if resumed != 1 {
				t.Errorf("%s: one release resumed %d tasks", name, resumed)
			}
		})
	}
}

func TestItemReachesAnotherTaskIfTheOneThatWasWokenLeavesIt(t *testing.T) {
	for name, first := range map[string]func(task *loop.Task, other *loopsync.Event, jobs *loopsync.Chan[int]) error{
		"picks another source": func(task *loop.Task, other *loopsync.Event, jobs *loopsync.Chan[int]) error {
			return testutil.Second(task.Select(other, jobs))
		},
		"only looks": func(task *loop.Task, _ *loopsync.Event, jobs *loopsync.Chan[int]) error {
			return testutil.Second(task.Select(jobs))
		},
	} {
		for _, cancel := range []bool{false, true} {
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				var other loopsync.Event
				jobs := loopsync.NewChan[int](1)
				var leavers []*loop.Future[struct{}]
				for range 3 {
					leavers = append(leavers, l.Go(func(task *loop.Task) error { return first(task, &other, jobs) }))
				}
				taker := loop.Spawn(l, func(task *loop.Task) (int, error) {
					testutil.Must(task.Select(jobs))
					return jobs.Recv(task)
				})
				testutil.Check(t, task.Settle())
				testutil.Check(t, jobs.TrySend(7))
				other.Set()
				if cancel {
					leavers[0].Cancel()
				}
				testutil.Check(t, task.Settle())
				if !taker.Ready() {
					t.Errorf("%s, cancelled %t: the item was left", name, cancel)
				}
			})
		}
	}
}

func TestJumpCostsTheSameHoweverManyChannelsAreWaitedOn(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		channels, received := make([]chan int, 1500), 0
		for i := range channels {
			channels[i] = make(chan int)
			l.Go(func(task *loop.Task) error {
				n, err := loopsync.Recv(task, channels[i])
				received += n
				return err
			})
		}
		testutil.Check(t, task.Sleep(1))
		before := schedulings()
		for i := range 200 {
			channels[i] <- 1
			testutil.Check(t, task.Sleep(1))
			testutil.Equal(t, received, i+1)
		}
		if perJump := (schedulings() - before) / 200; perJump > len(channels)/2 {
			t.Errorf("goroutines were scheduled about %d times for each jump", perJump)
		}
	})
}

// schedulings estimates how often goroutines have been scheduled. The runtime samples one time in eight.
func schedulings() (n int) {
	sample := []metrics.Sample{{Name: "/sched/latencies:seconds"}}
	metrics.Read(sample)
	for _, count := range sample[0].Value.Float64Histogram().Counts {
		n += 8 * int(count)
	}
	return n
}

func TestSetResumesEachWaiterOnce(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		var set loopsync.Event
		var resumed resumptionCounter
		for range manyWaiters {
			l.Go(func(task *loop.Task) error { return testutil.Second(task.Select(&set, &resumed)) })
		}
		testutil.Check(t, task.Settle())
		set.Set()
		testutil.Check(t, task.Settle())
		testutil.Equal(t, resumed.n, manyWaiters)
	})
}

func TestNilSourcesAreNeverReady(t *testing.T) {
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		i, err := task.Select((*loopsync.Chan[int])(nil), (*loopsync.Event)(nil),
			(*loop.Future[int])(nil), (*loop.Alarm)(nil), (*loop.Interval)(nil), l.After(1))
		testutil.Check(t, err)
		testutil.Equal(t, i, 5)
	})
}
