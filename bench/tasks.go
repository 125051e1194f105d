package main

import (
	"sync"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

func taskBenchmarks() []benchmark {
	return []benchmark{
		sleepBenchmark(),
		duel("task-switch", comparison{
			work: "round trip over rendezvous channels", peer: "goroutines", unit: nanoseconds, speedup: true,
			target: []goal{ratioAtLeast(1.15), allocsAtMost(0)}, aim: []goal{ratioAtLeast(2)},
		}, switchOurs, switchPeer),
		duel("task-start", comparison{
			work: "start a task and await it", peer: "`WaitGroup.Go` + `Wait`", unit: nanoseconds, speedup: true,
			target: []goal{ratioAtLeast(1.15)}, aim: []goal{ratioAtLeast(3)},
		}, startOurs, startPeer),
	}
}

func autojump(opts ...loop.ClockOption) loop.Option {
	return loop.WithClock(loop.NewFakeClock(append(opts, loop.Autojump())...))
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
