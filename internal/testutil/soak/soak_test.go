package soak_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

var duration = flag.Duration("soak", time.Second, "how long the soak test runs")

// lostAfter is how long anything may take before it counts as lost.
const lostAfter = 30 * time.Second

// goroutineSlack allows for the coroutines and helpers that open loops keep for reuse.
const goroutineSlack = 400

var (
	// openSlack allows for the buffers, 8 MiB at most, and the coroutines that each open loop keeps for reuse.
	openSlack = heapSize{bytes: (1+poolSize)*8<<20 + 2<<20, objects: 5000}
	// closedSlack allows for what the runtime and crypto/tls keep.
	closedSlack = heapSize{bytes: 1 << 20, objects: 2500}
)

func TestMain(m *testing.M) { testutil.Main(m) }

// A soak is a running loop with its pool and servers.
type soak struct {
	t        *testing.T
	loop     *loop.Loop
	network  *loopnet.Network
	pool     *pool
	servers  []server
	sites    []site
	counters *counters
}

// A workload does a little of one kind of work, checks it, and returns. It runs off the loop.
type workload func(*rand.Rand) error

func TestSoak(t *testing.T) {
	heap, descriptors := liveHeap(), testutil.OpenDescriptors()
	c := &counters{expected: map[string]int{}, observed: map[string]int{}}
	runSoak(t, c)
	c.check(t)
	testutil.Equal(t, testutil.OpenDescriptors(), descriptors)
	checkHeap(t, "closed", heap, closedSlack)
}

func runSoak(t *testing.T, c *counters) {
	s := &soak{t: t, counters: c}
	s.loop = testutil.Must(loop.New(loop.WithErrorHandler(s.fail)))
	s.network = loopnet.New(s.loop)
	signals := s.notifySignals()
	var running sync.WaitGroup
	running.Go(func() { s.fail(errors.Join(s.loop.Run(context.Background()), s.loop.Close())) })
	defer running.Wait()
	defer s.loop.Stop()

	testutil.Check(t, s.onLoop(func(t *loop.Task) error {
		if err := s.startPool(t); err != nil {
			return err
		}
		s.listen()
		return t.Settle()
	}))
	heap, goroutines, atRest := liveHeap(), runtime.NumGoroutine(), s.resources()
	journal, web := &journal{soak: s, name: filepath.Join(t.TempDir(), "log")}, s.webClients()
	workloads := []workload{s.churnTimers, s.helperJobs, signals, s.redial, s.poolMessages, s.briefPool, journal.work}
	for range posters {
		workloads = append(workloads, s.posts)
	}
	for _, client := range web {
		workloads = append(workloads, s.requests(client))
	}
	s.repeat(append(workloads, s.clients()...))
	s.fail(s.onLoop(journal.reopenAndClose))
	for _, client := range web {
		s.fail(client.closeIdle())
	}

	// The servers' ends of the last connections may still be closing.
	for deadline := time.Now().Add(lostAfter); time.Now().Before(deadline) && !t.Failed(); time.Sleep(10 * time.Millisecond) {
		if s.resources() == atRest && s.counters.match() {
			break
		}
	}
	if now := s.resources(); now != atRest {
		t.Errorf("after the soak: %+v\nbefore it: %+v", now, atRest)
	}
	checkHeap(t, "still open", heap, openSlack)
	grew := runtime.NumGoroutine() - goroutines
	t.Logf("with the loop still open, there are %d more goroutines", grew)
	if grew > goroutineSlack {
		t.Errorf("that is more than %d", goroutineSlack)
	}
}

// repeat runs each workload on a goroutine of its own, at least once, until the time is up or one fails.
func (s *soak) repeat(workloads []workload) {
	var wg sync.WaitGroup
	start := time.Now()
	for seed, work := range workloads {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			for more := true; more; more = time.Since(start) < *duration && !s.t.Failed() {
				s.fail(work(random))
				time.Sleep(pauseAfter(time.Since(start), random))
			}
		})
	}
	wg.Wait()
}

// pauseAfter makes the last quarter of each second quiet, so that
// the loop also falls asleep and is woken.
func pauseAfter(elapsed time.Duration, random *rand.Rand) time.Duration {
	if left := time.Second - elapsed%time.Second; left < time.Second/4 && random.IntN(2) == 0 {
		return upTo(left, random)
	}
	return time.Millisecond
}

func upTo(limit time.Duration, random *rand.Rand) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

// fail ignores nil. Any goroutine may call it.
func (s *soak) fail(err error) {
	if err != nil {
		s.t.Error(err)
	}
}

func (s *soak) onLoop(fn func(*loop.Task) error) error {
	_, err := loop.Submit(context.Background(), s.loop, func(t *loop.Task) (struct{}, error) {
		return struct{}{}, t.Timeout(lostAfter, func() error { return fn(t) })
	})
	return err
}

// await is for goroutines, as onLoop's timeout is for tasks.
func (s *soak) await(what string, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-time.After(lostAfter):
		var dump strings.Builder
		s.loop.Dump(&dump)
		return fmt.Errorf("%s did not reach the loop in %v:\n%s", what, lostAfter, &dump)
	}
}

// resources leaves out goroutines, since a loop pools its coroutines. TestMain checks that none outlives it.
type resources struct{ tasks, timers, watches, backlog, jobs, descriptors int }

func (s *soak) resources() resources {
	sum := resources{descriptors: testutil.OpenDescriptors()}
	sum.add(s.loop.Stats())
	for index := range s.pool.Len() {
		sum.add(s.pool.Loop(index).Stats())
	}
	return sum
}

func (r *resources) add(stats loop.Stats) {
	r.tasks += stats.Tasks
	r.timers += stats.Timers
	r.watches += stats.Watches
	r.backlog += stats.Backlog
	r.jobs += stats.Jobs
}

type heapSize struct{ bytes, objects int64 }

func liveHeap() heapSize {
	runtime.GC()
	runtime.GC() // a sync.Pool keeps its items through one
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return heapSize{int64(m.HeapAlloc), int64(m.HeapObjects)}
}

func checkHeap(t *testing.T, state string, before, slack heapSize) {
	t.Helper()
	now := liveHeap()
	grew := heapSize{now.bytes - before.bytes, now.objects - before.objects}
	t.Logf("with the loop %s, the heap has grown by %+v", state, grew)
	if grew.bytes > slack.bytes || grew.objects > slack.objects {
		t.Errorf("that is more than %+v", slack)
	}
}
