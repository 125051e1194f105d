package main

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

const (
	setTimer      figure = "set"
	pushLater     figure = "push later"
	pullEarlier   figure = "pull earlier"
	cancelTimer   figure = "cancel, in random order"
	longestPause  figure = "longest pause in one cancel, which is a compaction"
	fireTimer     figure = "fire"
	heapSort      figure = "for scale: a push and a pop of `container/heap`, on pointers to deadlines"
	startTask     figure = "start, up to the first sleep"
	wakeTask      figure = "wake and sleep again"
	cancelTask    figure = "cancel and end"
	closeWithThem figure = "`Close`"
)

func growthBenchmarks() []benchmark {
	return []benchmark{
		growth("timers", []int{10_000, 100_000, 1_000_000}, growTimers,
			setTimer, pushLater, pullEarlier, fireTimer, cancelTimer, longestPause, closeWithThem, heapSort),
		growth("tasks", []int{1000, 10_000, 100_000}, growTasks, startTask, wakeTask, cancelTask, closeWithThem),
	}
}

func growth(what string, sizes []int, work func(w *worker, n int) sample, steps ...figure) benchmark {
	b := benchmark{name: "growth-" + what, table: &table{
		title: "Growth with the number of " + what,
		note: "The time for each of the " + what + ". Growth is that time at the largest size over that at the smallest, " +
			"so it includes falling out of the caches. A step that took n² would show 100x.",
		columns: []string{"step"},
	}}
	for _, n := range sizes {
		b.table.columns = append(b.table.columns, strconv.Itoa(n))
		b.sides = append(b.sides, side{name: strconv.Itoa(n), ours: true, work: func(w *worker) {
			work(w, 100) // a cold start would make the smallest size look dear, and the growth small
			w.send(work(w, size(w.job, n, n/100)))
		}})
	}
	b.table.columns = append(b.table.columns, "growth", "n log n", "within it")
	for _, step := range steps {
		b.rows = append(b.rows, growthRow{step, sizes})
	}
	return b
}

type growthRow struct {
	step  figure
	sizes []int
}

func (g growthRow) cells(r results) []string {
	at := func(n int) []float64 { return r.series(strconv.Itoa(n), g.step) }
	cells := []string{string(g.step)}
	for _, n := range g.sizes {
		cells = append(cells, nanoseconds(median(at(n))))
	}
	small, large := slices.Min(g.sizes), slices.Max(g.sizes)
	grew, allowed := median(ratios(at(large), at(small))), math.Log(float64(large))/math.Log(float64(small))
	if g.step == longestPause { // the one figure that is a total
		allowed *= float64(large / small)
	}
	return append(cells, fmt.Sprintf("%.3gx", grew), fmt.Sprintf("%.3gx", allowed), yesNo(grew <= allowed))
}

func growTimers(w *worker, n int) sample {
	l := testutil.Must(loop.New(autojump()))
	delays, timers, fired := farDelays(n), make([]*loop.Timer, n), 0
	count := func() { fired++ }
	set := func() {
		for i, d := range delays {
			timers[i] = l.CallLater(d, count)
		}
	}
	shift := func(by time.Duration) {
		for i, d := range delays {
			w.wasPending(timers[i].Reset(d + by))
		}
		l.NextTimeout() // does the work that the resets put off
	}
	setShuffled := func() {
		set()
		rand.New(rand.NewPCG(1, 0)).Shuffle(n, func(i, j int) { timers[i], timers[j] = timers[j], timers[i] })
	}

	s := sample{}
	s[setTimer] = timeEach(n, set)
	s[pushLater] = timeEach(n, func() { shift(time.Hour) })
	s[pullEarlier] = timeEach(n, func() { shift(0) })
	s[fireTimer] = timeEach(n, func() { w.check(l.RunFor(farDelay)) })
	setShuffled()
	s[cancelTimer] = timeEach(n, func() {
		for _, tm := range timers {
			w.wasPending(tm.Cancel())
		}
	})
	setShuffled()
	s[longestPause] = longestCancel(w, timers)
	set()
	s[closeWithThem] = timeEach(n, func() { w.check(l.Close()) })
	w.expect("timers fired", fired, n)
	s[heapSort] = timeEach(n, func() {
		var h deadlines
		for _, d := range delays {
			heap.Push(&h, &d)
		}
		for h.Len() > 0 {
			heap.Pop(&h)
		}
	})
	return s
}

// deadlines is the textbook timer queue. It takes n log n steps, so its growth shows what the caches add.
type deadlines []*time.Duration

func (h deadlines) Len() int           { return len(h) }
func (h deadlines) Less(i, j int) bool { return *h[i] < *h[j] }
func (h deadlines) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *deadlines) Push(d any)        { *h = append(*h, d.(*time.Duration)) }

func (h *deadlines) Pop() (last any) {
	last, *h = (*h)[len(*h)-1], (*h)[:len(*h)-1]
	return last
}

func longestCancel(w *worker, timers []*loop.Timer) float64 {
	var longest, previous time.Duration
	runtime.GC()
	start := time.Now()
	for _, tm := range timers {
		w.wasPending(tm.Cancel())
		now := time.Since(start)
		longest, previous = max(longest, now-previous), now
	}
	return float64(longest)
}

func growTasks(w *worker, n int) sample {
	l := testutil.Must(loop.New(autojump()))
	delays, tasks := farDelays(n), make([]*loop.Future[struct{}], n)
	var woken, ended int
	start := func() {
		for i, d := range delays {
			tasks[i] = l.Go(func(t *loop.Task) error {
				defer func() { ended++ }()
				if err := t.Sleep(d); err != nil {
					return err
				}
				woken++
				return t.Sleep(2 * farDelay)
			})
		}
		w.check(l.RunFor(0))
	}

	s := sample{}
	s[startTask] = timeEach(n, start)
	s[wakeTask] = timeEach(n, func() { w.check(l.RunFor(farDelay)) })
	s[cancelTask] = timeEach(n, func() {
		for _, f := range tasks {
			f.Cancel()
		}
		w.check(l.RunFor(0))
	})
	w.expect("tasks cancelled", ended, n)
	start()
	s[closeWithThem] = timeEach(n, func() { w.check(l.Close()) })
	w.expect("tasks woken", woken, n)
	w.expect("tasks ended", ended, 2*n)
	return s
}
