package soak_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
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

var (
	// openSlack allows for the buffers, 8 MiB at most, and the coroutines that an open loop keeps for reuse.
	openSlack = heapSize{bytes: 10 << 20, objects: 5000}
	// closedSlack allows for what the runtime and crypto/tls keep.
	closedSlack = heapSize{bytes: 1 << 20, objects: 2500}
)

func TestMain(m *testing.M) { testutil.Main(m) }

// A soak is a running loop with its servers.
type soak struct {
	t        *testing.T
	loop     *loop.Loop
	network  *loopnet.Network
	servers  []server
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
	s.listen()
	signals := s.notifySignals()
	var running sync.WaitGroup
	running.Go(func() { s.fail(errors.Join(s.loop.Run(context.Background()), s.loop.Close())) })
	defer running.Wait()
	defer s.loop.Stop()

	testutil.Check(t, s.onLoop((*loop.Task).Settle))
	heap, atRest := liveHeap(), s.resources()
	workloads := []workload{s.churnTimers, s.helperJobs, signals}
	for range posters {
		workloads = append(workloads, s.posts)
	}
	s.repeat(append(workloads, s.clients()...))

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
		return time.Duration(random.Int64N(int64(left)))
	}
	return time.Millisecond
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

// resources leaves out goroutines, since the loop pools its coroutines. TestMain counts them.
type resources struct{ tasks, timers, watches, backlog, jobs, descriptors int }

func (s *soak) resources() resources {
	stats := s.loop.Stats()
	return resources{stats.Tasks, stats.Timers, stats.Watches, stats.Backlog, stats.Jobs, testutil.OpenDescriptors()}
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
