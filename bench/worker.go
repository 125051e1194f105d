package main

import (
	"context"
	"encoding/json"
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

const (
	// batch is how many operations run between two readings of the clock.
	batch = 1024
	// loopback is where every server listens.
	loopback = "127.0.0.1:0"
)

// A worker is the child's end of a job.
type worker struct {
	*testing.T
	job
	parent *json.Encoder
}

// workIfChild does the job in the environment, if there is one, and exits. The
// job runs as a test, because package synctest needs a *testing.T.
func workIfChild() {
	encoded, ok := os.LookupEnv(jobVariable)
	if !ok {
		return
	}
	work := func(t *testing.T) {
		w := &worker{T: t, parent: json.NewEncoder(os.NewFile(3, "parent"))}
		w.check(json.Unmarshal([]byte(encoded), &w.job))
		if w.Profile != "" {
			file := testutil.Must(os.Create(w.Profile))
			defer func() { w.check(file.Close()) }()
			w.check(pprof.StartCPUProfile(file))
			defer pprof.StopCPUProfile()
		}
		w.side().work(w)
	}
	matchAll := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(matchAll, []testing.InternalTest{{Name: "Sample", F: work}}, nil, nil)
}

func (w *worker) side() side {
	for _, b := range benchmarks() {
		for _, s := range b.sides {
			if b.name == w.Benchmark && s.name == w.Side {
				return s
			}
		}
	}
	panic("bench: no side " + w.Side + " in " + w.Benchmark)
}

// check is cheap enough for a measured loop, as it calls Helper only on failure.
func (w *worker) check(err error) {
	if err != nil {
		w.Helper()
		w.Fatal(err)
	}
}

func (w *worker) expect(what string, got, want int) {
	if got != want {
		w.Helper()
		w.Fatalf("%s: got %d, want %d", what, got, want)
	}
}

func (w *worker) send(message any) { w.check(w.parent.Encode(message)) }

// onLoop runs main as the main task of a new loop.
func (w *worker) onLoop(main func(*loop.Task, *loop.Loop), opts ...loop.Option) {
	w.Helper()
	w.check(loop.Run(context.Background(), func(t *loop.Task) error {
		main(t, t.Loop())
		return nil
	}, opts...))
}

// repeat calls runBatch to warm up and then to measure, and sends the time and
// the allocations of one operation.
func (w *worker) repeat(runBatch func()) { w.send(w.timeBatches(runBatch)) }

func (w *worker) timeBatches(runBatch func()) sample {
	runFor := func(d time.Duration) (operations float64, took time.Duration) {
		for start := time.Now(); took < d; took = time.Since(start) {
			runBatch()
			operations += batch
		}
		return operations, took
	}
	window := size(w.job, 300*time.Millisecond, time.Millisecond)
	runtime.GC()
	runFor(window / 6)
	before := memStats().Mallocs
	operations, took := runFor(window)
	allocated := memStats().Mallocs - before
	return sample{cost: float64(took) / operations, allocs: float64(allocated) / operations}
}

// timeEach runs fn, which does n operations, and returns the time of one.
func timeEach(n int, fn func()) float64 {
	runtime.GC()
	start := time.Now()
	fn()
	return float64(time.Since(start)) / float64(n)
}

// cpuShareOf returns the share of one core that the process uses while fn runs.
func (w *worker) cpuShareOf(fn func()) float64 {
	start, before := time.Now(), w.cpuUsed()
	fn()
	return float64(w.cpuUsed()-before) / float64(time.Since(start))
}

// cpuEach runs fn, which does n operations, and returns the process's CPU time for one.
func (w *worker) cpuEach(n int, fn func()) float64 {
	runtime.GC()
	before := w.cpuUsed()
	fn()
	return float64(w.cpuUsed()-before) / float64(n)
}

// cpuUsed returns the user and system time of this process so far.
func (w *worker) cpuUsed() time.Duration {
	var usage syscall.Rusage
	w.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// liveMemory returns the bytes of heap and of goroutine stacks that survive a collection.
func liveMemory() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool keeps its items through one
	m := memStats()
	return float64(m.HeapAlloc + m.StackInuse)
}

func memStats() (m runtime.MemStats) {
	runtime.ReadMemStats(&m)
	return m
}
