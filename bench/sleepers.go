package main

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/loop"
)

func sleepBenchmark() benchmark {
	const (
		work     = "a sleep of 1 to 1,000 ms on virtual time, 1,000 tasks"
		bubble   = "`testing/synctest`"
		bareHeap = "bare `iter.Pull` and a 4-ary heap"
	)
	return benchmark{
		name:  "task-sleep",
		table: peersTable,
		sides: []side{{name: bubble, work: sleepPeer}, {name: ourSide, ours: true, work: sleepOurs}, {name: bareHeap, work: sleepFloor}},
		rows: []row{
			comparison{work: work, peer: bubble, unit: nanoseconds, speedup: true, target: []goal{ratioAtLeast(2.5)}, aim: []goal{ratioAtLeast(3)}},
			comparison{work: work, peer: bareHeap, unit: nanoseconds, speedup: true},
		},
	}
}

// sleeper sleeps n times at random, and checks that exactly that much time has passed.
func sleeper(seed, n int, now func() time.Time, sleep func(time.Duration) error) error {
	random, start := rand.NewPCG(uint64(seed), 0), now()
	var total time.Duration
	for range n {
		d := time.Duration(1+random.Uint64()%1000) * time.Millisecond
		if err := sleep(d); err != nil {
			return err
		}
		total += d
	}
	if passed := now().Sub(start); passed != total {
		return fmt.Errorf("slept for %v, and %v passed", total, passed)
	}
	return nil
}

func (w *worker) sleepSizes() (tasks, sleeps int) { return size(w.job, 1000, 10), size(w.job, 500, 10) }

func sleepOurs(w *worker) {
	tasks, sleeps := w.sleepSizes()
	w.send(sample{cost: timeEach(tasks*sleeps, func() {
		w.onLoop(func(t *loop.Task, l *loop.Loop) {
			w.check(t.Group(func(g *loop.Group) error {
				for seed := range tasks {
					g.Go(func(t *loop.Task) error { return sleeper(seed, sleeps, l.Now, t.Sleep) })
				}
				return nil
			}))
		}, autojump())
	})})
}

func sleepPeer(w *worker) {
	tasks, sleeps := w.sleepSizes()
	sleep := func(d time.Duration) error {
		time.Sleep(d)
		return nil
	}
	errs := make([]error, tasks)
	w.send(sample{cost: timeEach(tasks*sleeps, func() {
		synctest.Test(w.T, func(*testing.T) {
			var wg sync.WaitGroup
			for seed := range tasks {
				wg.Go(func() { errs[seed] = sleeper(seed, sleeps, time.Now, sleep) })
			}
			wg.Wait()
		})
	})})
	w.check(errors.Join(errs...))
}

// sleepFloor is the least that a scheduler of coroutines can do: it has no turns,
// cancellation, statistics or order among equal deadlines.
func sleepFloor(w *worker) {
	tasks, sleeps := w.sleepSizes()
	var elapsed time.Duration
	now := func() time.Time { return time.Time{}.Add(elapsed) }
	w.send(sample{cost: timeEach(tasks*sleeps, func() {
		queue := make(wakeQueue, tasks)
		for seed := range queue {
			queue[seed].resume, _ = iter.Pull(func(yield func(time.Duration) bool) {
				w.check(sleeper(seed, sleeps, now, func(d time.Duration) error {
					yield(d)
					return nil
				}))
			})
		}
		for len(queue) > 0 {
			first := queue[0]
			elapsed = first.at
			if d, ok := first.resume(); ok {
				queue.replaceFirst(wakeUp{elapsed + d, first.resume})
			} else if last := queue[len(queue)-1]; len(queue) > 1 {
				queue = queue[:len(queue)-1]
				queue.replaceFirst(last)
			} else {
				break
			}
		}
	})})
}

type wakeUp struct {
	at     time.Duration
	resume func() (time.Duration, bool)
}

// A wakeQueue is a 4-ary min-heap.
type wakeQueue []wakeUp

func (q wakeQueue) replaceFirst(w wakeUp) {
	i := 0
	for first := 1; first < len(q); first = 4*i + 1 {
		least := first
		for child := first + 1; child < min(first+4, len(q)); child++ {
			if q[child].at < q[least].at {
				least = child
			}
		}
		if q[least].at >= w.at {
			break
		}
		q[i], i = q[least], least
	}
	q[i] = w
}
