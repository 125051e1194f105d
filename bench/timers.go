package main

import (
	"math/rand/v2"
	"time"

	"github.com/tickloop/tickloop/loop"
)

func timerBenchmarks() []benchmark {
	return []benchmark{
		duel("timer-cancel", comparison{
			work: "set a timer and cancel the oldest of 64 in flight, 100,000 standing", peer: "`time.AfterFunc` + `Stop`", unit: nanoseconds, speedup: true,
			target: []goal{ratioAtLeast(2.5), allocsAtMost(1)}, aim: []goal{ratioAtLeast(5)},
		}, cancelOurs, cancelPeer),
		duel("timer-reset", comparison{
			work: "push each of 100,000 timers later in turn", peer: "`Timer.Reset`", unit: nanoseconds, speedup: true,
			target: []goal{ratioAtLeast(1.15), allocsAtMost(0)}, aim: []goal{ratioAtLeast(2)},
		}, resetOurs, resetPeer),
		duel("timer-memory", comparison{
			work: "memory per pending timer, 1,000,000 of them", peer: "`time.AfterFunc`", unit: byteCount,
			target: []goal{ratioAtMost(0.7)}, aim: []goal{ratioAtMost(0.5)},
		}, func(w *worker) {
			w.onLoop(func(_ *loop.Task, l *loop.Loop) { timerMemory(w, l.CallLater, (*loop.Timer).Cancel) })
		}, func(w *worker) { timerMemory(w, time.AfterFunc, (*time.Timer).Stop) }),
		duel("timer-lateness", comparison{
			work: "median lateness of a 200 µs sleep", peer: "`time.Sleep`", unit: nanoseconds,
			target: []goal{ratioAtMost(1.0 / 10), withoutSpinning}, aim: []goal{ratioAtMost(1.0 / 30)},
		}, func(w *worker) {
			w.onLoop(func(t *loop.Task, _ *loop.Loop) { lateness(w, func(d time.Duration) { w.check(t.Sleep(d)) }) })
		}, func(w *worker) { lateness(w, time.Sleep) }),
		tickerBenchmark("timer-ticks", 500, []goal{ratioAtMost(1.5)}, []goal{ratioAtMost(0.94)}),
		tickerBenchmark("timer-ticks-many", 10_000, nil, nil),
	}
}

// farDelay is later than any of farDelays.
const farDelay = 2 * time.Hour

// farDelays returns n random delays of one to two hours, the same on every call.
func farDelays(n int) []time.Duration {
	random, delays := rand.New(rand.NewPCG(uint64(n), 0)), make([]time.Duration, n)
	for i := range delays {
		delays[i] = time.Hour + time.Duration(random.Int64N(int64(time.Hour)))
	}
	return delays
}

func neverDue() { panic("bench: a timer fired an hour early") }

// withStanding runs fn among pending timers, and checks that they are still pending afterwards.
func withStanding[T any](w *worker, set func(time.Duration, func()) T, cancel func(T) bool, fn func([]T)) {
	var timers []T
	for _, d := range farDelays(size(w.job, 100_000, 100)) {
		timers = append(timers, set(d, neverDue))
	}
	fn(timers)
	for _, tm := range timers {
		w.wasPending(cancel(tm))
	}
}

func (w *worker) wasPending(pending bool) {
	if !pending {
		w.Fatal("a timer was lost")
	}
}

// inFlight is how many timeouts are pending at once, as on a server with that many requests.
const inFlight = 64

func setTimeouts[T any](set func(time.Duration, func()) T) (timeouts [inFlight]T) {
	for i, d := range farDelays(inFlight) {
		timeouts[i] = set(d, neverDue)
	}
	return timeouts
}

// The measured loops are written out for each side, so that neither pays for an
// indirect call. Ours turn the loop after each batch, to count the work it puts off.

func cancelOurs(w *worker) {
	delays := farDelays(batch)
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		withStanding(w, l.CallLater, (*loop.Timer).Cancel, func([]*loop.Timer) {
			timeouts := setTimeouts(l.CallLater)
			w.repeat(func() {
				for i, d := range delays {
					oldest := &timeouts[i%inFlight]
					w.wasPending((*oldest).Cancel())
					*oldest = l.CallLater(d, neverDue)
				}
				w.check(t.Yield())
			})
		})
	})
}

func cancelPeer(w *worker) {
	delays := farDelays(batch)
	withStanding(w, time.AfterFunc, (*time.Timer).Stop, func([]*time.Timer) {
		timeouts := setTimeouts(time.AfterFunc)
		w.repeat(func() {
			for i, d := range delays {
				oldest := &timeouts[i%inFlight]
				w.wasPending((*oldest).Stop())
				*oldest = time.AfterFunc(d, neverDue)
			}
		})
	})
}

func resetOurs(w *worker) {
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		withStanding(w, l.CallLater, (*loop.Timer).Cancel, func(timers []*loop.Timer) {
			next := 0
			w.repeat(func() {
				for range batch {
					w.wasPending(timers[next].Reset(farDelay))
					next++
					if next == len(timers) {
						next = 0
					}
				}
				w.check(t.Yield())
			})
		})
	})
}

func resetPeer(w *worker) {
	withStanding(w, time.AfterFunc, (*time.Timer).Stop, func(timers []*time.Timer) {
		next := 0
		w.repeat(func() {
			for range batch {
				w.wasPending(timers[next].Reset(farDelay))
				next++
				if next == len(timers) {
					next = 0
				}
			}
		})
	})
}

// timerMemory leaves out the callback and the caller's pointer to the timer.
func timerMemory[T any](w *worker, set func(time.Duration, func()) T, cancel func(T) bool) {
	timers := make([]T, size(w.job, 1_000_000, 10_000))
	before := liveMemory()
	for i, d := range farDelays(len(timers)) {
		timers[i] = set(d, neverDue)
	}
	each := (liveMemory() - before) / float64(len(timers))
	for _, tm := range timers {
		w.wasPending(cancel(tm))
	}
	w.send(sample{cost: each})
}

func lateness(w *worker, sleep func(time.Duration)) {
	const delay = 200 * time.Microsecond
	late := make([]float64, size(w.job, 400, 5))
	share := w.cpuShareOf(func() {
		for i := range late {
			start := time.Now()
			sleep(delay)
			late[i] = float64(time.Since(start) - delay)
			if late[i] < 0 {
				w.Fatalf("woke %v early", time.Duration(-late[i]))
			}
		}
	})
	w.send(sample{cost: median(late), cpuShare: share})
}
