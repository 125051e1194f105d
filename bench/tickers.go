package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/loop"
)

const tickPeriod = 25 * time.Millisecond

func tickerBenchmark(name string, tickers int, target, aim []goal) benchmark {
	return duel(name, comparison{
		work: fmt.Sprintf("CPU per tick of %d staggered `CallEvery(25ms)`", tickers), peer: "`time.Ticker`", unit: nanoseconds,
		target: target, aim: aim,
	}, func(w *worker) { tickOurs(w, size(w.job, tickers, 5)) }, func(w *worker) { tickPeer(w, size(w.job, tickers, 5)) })
}

// stagger returns the delay of the first tick of ticker i out of n.
func stagger(i, n int) time.Duration { return tickPeriod * time.Duration(i) / time.Duration(n) }

// measureTicks sends the CPU time of a tick, once every ticker has started.
func measureTicks(w *worker, ticks *atomic.Int64, sleep func(time.Duration)) {
	sleep(size(w.job, 2*tickPeriod, 0))
	before, start := ticks.Load(), time.Now()
	share := w.cpuShareOf(func() {
		for ticks.Load() == before {
			sleep(size(w.job, 16*tickPeriod, time.Millisecond))
		}
	})
	w.send(sample{cost: share * float64(time.Since(start)) / float64(ticks.Load()-before)})
}

func tickOurs(w *worker, n int) {
	var ticks atomic.Int64
	w.inDaemon(func(t *loop.Task, l *loop.Loop) {
		for i := range n {
			due := time.Now().Add(stagger(i, n))
			l.CallEvery(tickPeriod, loop.Burst, func() {
				if early := time.Until(due); early > 0 {
					w.Errorf("a tick came %v early", early)
				}
				due = due.Add(tickPeriod)
				ticks.Add(1)
			}).Reset(stagger(i, n))
		}
		measureTicks(w, &ticks, func(d time.Duration) { w.check(t.Sleep(d)) })
	})
}

func tickPeer(w *worker, n int) {
	var ticks atomic.Int64
	var stop atomic.Bool
	var wg sync.WaitGroup
	start := time.Now()
	for i := range n {
		for time.Since(start) < stagger(i, n) { // a sleep would bunch the tickers at whole milliseconds
		}
		if late := time.Since(start) - stagger(i, n); late > 100*time.Microsecond { // and so would catching up
			start = start.Add(late)
		}
		due := time.Now().Add(tickPeriod)
		ticker := time.NewTicker(tickPeriod)
		wg.Go(func() {
			defer ticker.Stop()
			for !stop.Load() {
				<-ticker.C
				if early := time.Until(due); early > 0 {
					w.Errorf("a tick came %v early", early)
				}
				due = due.Add(tickPeriod)
				ticks.Add(1)
			}
		})
	}
	measureTicks(w, &ticks, time.Sleep)
	stop.Store(true)
	wg.Wait()
}
