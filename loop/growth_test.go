package loop_test

import (
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

const manyWaiters = 10_000

// A resumptionCounter is a source that is never ready. Select unsubscribes from it whenever its task resumes.
type resumptionCounter struct{ n int }

func (*resumptionCounter) Ready() bool              { return false }
func (*resumptionCounter) Subscribe(loop.Waker)     {}
func (c *resumptionCounter) Unsubscribe(loop.Waker) { c.n++ }

func TestEachWaiterResumesOnceForEachKindOfSource(t *testing.T) {
	for name, sourceFor := range map[string]func(l *loop.Loop) (each func() loop.Awaitable){
		"one future": func(l *loop.Loop) func() loop.Awaitable {
			f := l.Go(sleepThen(time.Minute, nil))
			return func() loop.Awaitable { return f }
		},
		"one alarm that is put off": func(l *loop.Loop) func() loop.Awaitable {
			a := l.After(time.Second)
			for i := range 50 {
				l.CallLater(time.Duration(i)*time.Second/2, func() { a.Reset(time.Second) })
			}
			return func() loop.Awaitable { return a }
		},
		"one interval": func(l *loop.Loop) func() loop.Awaitable {
			iv := l.IntervalAt(l.Now().Add(time.Second), time.Millisecond)
			return func() loop.Awaitable { return iv }
		},
		"an alarm each": func(l *loop.Loop) func() loop.Awaitable {
			return func() loop.Awaitable { return l.After(time.Second) }
		},
		"an interval each": func(l *loop.Loop) func() loop.Awaitable {
			return func() loop.Awaitable { return l.IntervalAt(l.Now().Add(time.Second), time.Second) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inTask(t, func(task *loop.Task, l *loop.Loop) {
				var resumed resumptionCounter
				each, served := sourceFor(l), 0
				for range manyWaiters {
					l.Go(func(task *loop.Task) error {
						source := each()
						_, err := task.Select(source, &resumed)
						if iv, ok := source.(*loop.Interval); ok && err == nil {
							_, err = iv.Tick(task)
						}
						served++
						return err
					})
				}
				testutil.Check(t, task.Sleep(time.Hour))
				testutil.Equal(t, served, manyWaiters)
				testutil.Equal(t, resumed.n, manyWaiters)
			})
		})
	}
}

func TestTasksThatShareAnIntervalTakeTurns(t *testing.T) {
	for _, work := range []time.Duration{0, 3 * time.Second} { // the second is always behind
		inTask(t, func(task *loop.Task, l *loop.Loop) {
			iv := l.IntervalAt(l.Now().Add(time.Second), time.Second)
			var order []int
			testutil.Check(t, task.Group(func(g *loop.Group) error {
				g.Go(func(task *loop.Task) error { return testutil.Second(task.Select(iv)) }) // leaves its tick
				for i := range 4 {
					g.Go(func(task *loop.Task) error {
						for range 5 {
							testutil.Must(iv.Tick(task))
							order = append(order, i)
							l.Clock().Advance(work)
						}
						return nil
					})
				}
				return nil
			}))
			if want := slices.Repeat([]int{0, 1, 2, 3}, 5); !slices.Equal(order, want) {
				t.Errorf("with %v of work the ticks went to %v", work, order)
			}
		})
	}
}

// A poll costs as much as there are ready sockets, so one for each Select would be quadratic.
// No task here can have polled after the first, since the input is gone by then.
func TestSelectsOnAlarmsThatHaveComeShareOnePoll(t *testing.T) {
	r := fakeRig(t)
	fd, peer := testutil.SocketPair(t)
	w := testutil.Must(r.Watch(fd, poller.Read, func(poller.Interest) {}))
	defer func() { testutil.Check(t, w.Close()) }()
	r.CallSoon(func() {
		r.Clock().Advance(time.Second)
		testutil.Must(unix.Write(peer, []byte{1}))
	})
	for i := range manyWaiters {
		r.Go(func(task *loop.Task) error { return testutil.Second(task.Select(nil, r.After(0))) })
		if i == 0 {
			r.CallSoon(func() { testutil.Must(unix.Read(fd, make([]byte, 1))) })
		}
	}
	r.once()
	testutil.Equal(t, r.Stats().Tasks, manyWaiters) // each has yielded to the input that the first one found
	r.once()
	testutil.Equal(t, r.Stats().Tasks, 0)
}
