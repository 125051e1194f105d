package loop_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

// A snag blocks the loop the way a user's mistake would.
type snag struct {
	reached, release chan struct{}
	mu               sync.Mutex
}

func newSnag() *snag {
	s := &snag{reached: make(chan struct{}), release: make(chan struct{})}
	s.mu.Lock()
	return s
}

func (s *snag) onChannel() {
	close(s.reached)
	<-s.release
}

func (s *snag) onMutex() {
	close(s.reached)
	s.mu.Lock()
}

func (s *snag) free() {
	close(s.release)
	s.mu.Unlock()
}

// snags are ways to get a loop stuck, with the function to blame and what a dump says.
var snags = map[string]struct {
	start          func(*rig, *snag)
	culprit, heads string
}{
	"callback on a channel": {func(r *rig, s *snag) { r.CallSoon(s.onChannel) }, "(*snag).onChannel", "the loop is in a callback"},
	"repeating timer":       {func(r *rig, s *snag) { r.repeatSoon(s.onChannel) }, "(*snag).onChannel", "the loop is in a callback"},
	"awaited task":          {func(r *rig, s *snag) { r.awaitNamed("culprit", s.onChannel) }, "(*snag).onChannel", `task "culprit" has the loop`},
	"task on a channel":     {func(r *rig, s *snag) { r.goNamed("culprit", s.onChannel) }, "(*snag).onChannel", `task "culprit" has the loop`},
	"task in iter.Pull":     {func(r *rig, s *snag) { r.goNamed("culprit", pulled(pulled(s.onChannel))) }, "(*snag).onChannel", `task "culprit" has the loop`},
	"callback in iter.Pull": {func(r *rig, s *snag) { r.CallSoon(pulled(s.onChannel)) }, "(*snag).onChannel", "the loop is in a callback"},
	"task on a mutex":       {func(r *rig, s *snag) { r.goNamed("culprit", s.onMutex) }, "(*snag).onMutex", `task "culprit" has the loop`},
}

// pulled returns a function that calls fn in a coroutine, beside another that has yielded.
func pulled(fn func()) func() {
	return func() {
		for _, seq := range []iter.Seq[int]{slices.Values([]int{1}), func(func(int) bool) { fn() }} {
			next, stop := iter.Pull(seq)
			defer stop()
			next()
		}
	}
}

func TestDumpShowsWhereATaskWaitsInsideACoroutine(t *testing.T) {
	r := fakeRig(t)
	r.Go(func(task *loop.Task) error {
		pulled(func() { _ = parkForEver(task) })()
		return nil
	})
	r.once()
	testutil.Contains(t, r.dump(), "task waits in loop.(*Task).Park", "parkForEver")
}

func (r *rig) repeatSoon(fn func()) {
	r.CallSoon(func() { r.CallEvery(time.Hour, loop.Burst, fn).Reset(0) })
}

// awaitNamed is goNamed from a task that awaits the new one.
func (r *rig) awaitNamed(name string, fn func()) {
	r.Go(func(task *loop.Task) error { return testutil.Second(r.goNamed(name, fn).Await(task)) })
}

func (r *rig) goNamed(name string, fn func()) *loop.Future[struct{}] {
	return r.Go(func(task *loop.Task) error {
		task.SetName(name)
		fn()
		return parkForEver(task)
	})
}

func TestStatsAndDumpAnswerWhileTheLoopIsStuck(t *testing.T) {
	for name, c := range snags {
		t.Run(name, func(t *testing.T) {
			r, s := fakeRig(t), newSnag()
			defer s.free()
			r.Hold("backup")
			r.AddBusyCheck("queue", func() bool { return false })
			r.goNamed("bystander", doNothing)
			c.start(r, s)
			r.background()
			<-s.reached
			r.post(doNothing)
			stats := r.Stats()
			testutil.Equal(t, fmt.Sprint(stats.Running, stats.Backlog), "true 1")
			testutil.Contains(t, r.dump(), "the loop is stuck", c.heads, c.culprit,
				`holds the clock: hold "backup"`, `may hold the clock: busy check "queue"`,
				`task "bystander" waits in loop.(*Task).Park`, "parkForEver")
		})
	}
}

func TestDumpFromEverywhere(t *testing.T) {
	for name, take := range map[string]func(*rig) string{
		"callback": func(r *rig) (text string) {
			r.CallSoon(func() { text = r.dump() })
			r.once()
			return text
		},
		"task": func(r *rig) (text string) {
			r.goNamed("asker", func() { text = r.dump() })
			r.once()
			return text
		},
		"other goroutine": func(r *rig) string {
			r.background()
			text := r.dump()
			for try := 0; try < 20 && strings.Contains(text, "stuck"); try++ { // a loaded machine may answer late
				text = r.dump()
			}
			return text
		},
	} {
		t.Run(name, func(t *testing.T) {
			neighbour := fakeRig(t)
			neighbour.goNamed("neighbour", doNothing)
			neighbour.once()

			r := fakeRig(t)
			defer busyMakers["job"](r)()
			r.KeepAlive("signals")
			r.AddBusyCheck("full", func() bool { return true })
			r.AddBusyCheck("empty", func() bool { return false })
			r.CallLater(time.Hour, doNothing)
			r.goNamed("worker", doNothing)
			r.once()
			text := take(r)
			testutil.Contains(t, text, `holds the clock: busy check "full"`, "holds the clock: helper job", "busy_test.go",
				`may wake the loop: keep-alive "signals"`, "timer due in 1h0m0s", "doNothing", `task "worker" waits in`)
			testutil.Equal(t, strings.Contains(text, `"empty"`), false)
			testutil.Equal(t, strings.Count(text, "waits in"), 1)
		})
	}
}

func TestDumpNamesTheFunctionOfARepeatingTimer(t *testing.T) {
	r := fakeRig(t)
	tm := r.CallEvery(time.Second, loop.Burst, doNothing)
	r.span(time.Minute)
	tm.Cancel()
	tm.Reset(time.Hour)
	r.CallSoon(func() { testutil.Contains(t, r.dump(), "timer due in 1h0m0s", "loop_test.doNothing") })
	r.once()
}

func TestDumpOfALoopThatIsNotRunning(t *testing.T) {
	r := newRig(t)
	r.goNamed("worker", doNothing)
	r.once()
	testutil.Contains(t, r.dump(), "not running", `task "worker" waits in`)
	testutil.Check(t, r.Close())
	testutil.Contains(t, r.dump(), "0 tasks")
}

func TestDumpFindsATaskUnderADeepStack(t *testing.T) {
	r := newRig(t)
	var descend func(*loop.Task, int) error
	descend = func(task *loop.Task, depth int) error {
		if depth == 0 {
			return parkForEver(task)
		}
		return descend(task, depth-1)
	}
	r.Go(func(task *loop.Task) error { return descend(task, 500) })
	r.once()
	testutil.Contains(t, r.dump(), "task waits in loop.(*Task).Park", "parkForEver")
}
