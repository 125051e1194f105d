package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

func taskBenchmarks() []benchmark {
	return []benchmark{
		duel("task-sleep", comparison{
			work: "a sleep of 1 to 1,000 ms on virtual time, 1,000 tasks", peer: "`testing/synctest`", unit: nanoseconds, speedup: true,
			target: []goal{ratioAtLeast(3)}, aim: []goal{ratioAtLeast(5)},
		}, sleepOurs, sleepPeer),
		duel("task-switch", comparison{
			work: "round trip over rendezvous channels", peer: "goroutines", unit: nanoseconds, speedup: true,
			target: []goal{ratioAtLeast(1.2), allocsAtMost(0)}, aim: []goal{ratioAtLeast(2)},
		}, switchOurs, switchPeer),
		duel("task-start", comparison{
			work: "start a task and await it", peer: "`WaitGroup.Go` + `Wait`", unit: nanoseconds, speedup: true,
			target: []goal{ratioAtLeast(1.5)}, aim: []goal{ratioAtLeast(3)},
		}, startOurs, startPeer),
	}
}

func autojump(opts ...loop.ClockOption) loop.Option {
	return loop.WithClock(loop.NewFakeClock(append(opts, loop.Autojump())...))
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

func switchOurs(w *worker) {
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		ping, pong := loopsync.NewChan[int](0), loopsync.NewChan[int](0)
		l.Go(func(t *loop.Task) error {
			for {
				v, err := ping.Recv(t)
				if err == nil {
					err = pong.Send(t, v+1)
				}
				if err != nil {
					return err // the cancellation, when the loop closes
				}
			}
		})
		w.repeat(func() {
			for i := range batch {
				w.check(ping.Send(t, i))
				v, err := pong.Recv(t)
				w.check(err)
				w.expect("reply", v, i+1)
			}
		})
	})
}

func switchPeer(w *worker) {
	ping, pong := make(chan int), make(chan int)
	defer close(ping)
	go func() {
		for v := range ping {
			pong <- v + 1
		}
	}()
	w.repeat(func() {
		for i := range batch {
			ping <- i
			w.expect("reply", <-pong, i+1)
		}
	})
}

func startOurs(w *worker) {
	ran := 0
	task := func(*loop.Task) error {
		ran++
		return nil
	}
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		w.repeat(func() {
			ran = 0
			for range batch {
				_, err := l.Go(task).Await(t)
				w.check(err)
			}
			w.expect("tasks run", ran, batch)
		})
	})
}

func startPeer(w *worker) {
	ran := 0
	task := func() { ran++ }
	var wg sync.WaitGroup
	w.repeat(func() {
		ran = 0
		for range batch {
			wg.Go(task)
			wg.Wait()
		}
		w.expect("goroutines run", ran, batch)
	})
}
