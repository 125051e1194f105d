package loop_test

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/poller"
)

// onBothClocks runs test on a real and on a fake clock. Its hold keeps the loop from turning while d passes.
func onBothClocks(t *testing.T, test func(r *rig, hold func(d time.Duration))) {
	t.Run("real", func(t *testing.T) { test(newRig(t), time.Sleep) })
	t.Run("fake", func(t *testing.T) {
		r := fakeRig(t, loop.Autojump(), loop.Grace(0))
		test(r, r.Clock().Advance)
	})
}

// reader starts a task that reads a socket as loopnet's tasks do, after an event
// has woken it, and then calls fn. A call of send makes the socket readable.
func (r *rig) reader(fn func()) (send func()) {
	fd, peer := testutil.SocketPair(r.t)
	var readable loopsync.Event
	w := testutil.Must(r.Watch(fd, poller.Read, func(poller.Interest) { readable.Set() }))
	r.t.Cleanup(func() { testutil.Check(r.t, w.Close()) })
	r.Go(func(task *loop.Task) error {
		for readable.Wait(task) == nil {
			readable.Clear()
			if n, _ := unix.Read(fd, make([]byte, 1)); n == 1 {
				fn()
			}
		}
		return nil
	})
	return func() { testutil.Must(unix.Write(peer, []byte{1})) }
}

func TestInputThatCameDuringASlowCallbackBeatsTheTimer(t *testing.T) {
	styles := map[string]func(*rig, func()) (send func()){
		"callback": func(r *rig, fn func()) func() { _, send := r.socket(fn); return send },
		"task":     (*rig).reader,
	}
	phases := map[string]func(r *rig, slow func()){
		"I/O":    func(r *rig, slow func()) { _, send := r.socket(slow); send() },
		"posted": (*rig).post,
		"timer":  func(r *rig, slow func()) { r.CallLater(0, slow) },
		"ready":  func(r *rig, slow func()) { r.CallSoon(slow) },
	}
	for style, listen := range styles {
		for phase, schedule := range phases {
			t.Run(style+"/"+phase, func(t *testing.T) {
				onBothClocks(t, func(r *rig, hold func(time.Duration)) {
					send := listen(r, r.log.Func("byte"))
					r.span(0)
					schedule(r, func() {
						send()
						r.CallLater(time.Millisecond, func() { r.log.Add("watchdog"); r.Stop() })
						hold(2 * time.Millisecond)
					})
					r.untilStop("byte", "watchdog")
				})
			})
		}
	}
}

func TestResultThatCameDuringASlowCallbackBeatsTheTimeout(t *testing.T) {
	waits := map[string]func(*loop.Task, *loop.Future[int]) error{
		"WaitFor": func(task *loop.Task, f *loop.Future[int]) error {
			return testutil.Second(loop.WaitFor(task, time.Millisecond, f))
		},
		"Select": func(task *loop.Task, f *loop.Future[int]) error {
			if i, err := task.Select(f, task.Loop().After(time.Millisecond)); i != 1 {
				return err
			}
			return loop.ErrElapsed
		},
		"callbacks": func(task *loop.Task, f *loop.Future[int]) error {
			first, settle := loop.NewPromise[int](task.Loop())
			f.OnDone(settle)
			task.Loop().CallLater(time.Millisecond, func() { settle(0, loop.ErrElapsed) })
			return testutil.Second(first.Await(task))
		},
	}
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			onBothClocks(t, func(r *rig, hold func(time.Duration)) {
				r.task(func(task *loop.Task) error {
					result, settle := loop.NewPromise[int](r.Loop)
					r.post(func() {
						r.Notice(func() { settle(1, nil) })() // as the goroutine of a job or a child does
						hold(2 * time.Millisecond)
					})
					return wait(task, result)
				})
			})
		})
	}
}

func TestEndlessPostsDelayATimerByTwoTurnsAtMost(t *testing.T) {
	r := fakeRig(t)
	var again func()
	again = func() {
		woken, settle := loop.NewPromise[int](r.Loop)
		woken.OnDone(func(int, error) {})
		settle(0, nil)
		_ = r.Post(again) // refused once the test is over
	}
	r.post(again)
	r.CallLater(time.Second, r.Stop)
	r.CallSoon(func() { r.Clock().Advance(time.Second) })
	r.untilStop()
	testutil.Equal(t, r.Stats().Turns, 3)
}

func TestClockFollowsRealTimeThoughWhatIsBusyKeepsTheLoopAtWork(t *testing.T) {
	for name, repeat := range map[string]func(r *rig, work func()){
		"posts": func(r *rig, work func()) {
			var again func()
			again = func() { work(); _ = r.Post(again) } // refused once the test is over
			r.post(again)
		},
		"input": func(r *rig, work func()) {
			var send func()
			_, send = r.socket(func() { work(); send() })
			send()
		},
	} {
		t.Run(name, func(t *testing.T) {
			const timeout, step = 50 * time.Millisecond, time.Millisecond
			r, steps := fakeRig(t, loop.Autojump()), 0
			defer r.Hold("child")()
			repeat(r, func() { steps++; time.Sleep(step) })
			r.CallLater(timeout, r.Stop)
			takesAtLeast(t, timeout, func() { r.untilStop() })
			if time.Duration(steps)*step > 2*timeout {
				t.Errorf("%v passed on the clock in %d steps of %v", timeout, steps, step)
			}
		})
	}
}

func TestSelectPrefersInputThatCameBeforeItsAlarm(t *testing.T) {
	onBothClocks(t, func(r *rig, hold func(time.Duration)) {
		var arrived loopsync.Event
		send := r.reader(arrived.Set)
		r.task(func(task *loop.Task) error {
			testutil.Check(r.t, task.Yield())
			send()
			alarm := r.After(time.Millisecond)
			hold(2 * time.Millisecond)
			i, err := task.Select(&arrived, alarm)
			testutil.Equal(r.t, i, 0)
			return err
		})
	})
}

func TestEndlessInputDelaysATimerByTwoTurnsAtMost(t *testing.T) {
	onBothClocks(t, func(r *rig, hold func(time.Duration)) {
		var send func()
		send = r.reader(func() { send() })
		send()
		var dueIn uint64
		r.post(func() {
			r.CallLater(time.Millisecond, r.Stop)
			hold(2 * time.Millisecond)
			dueIn = r.Stats().Turns
		})
		r.untilStop()
		if late := r.Stats().Turns - dueIn; late > 2 {
			r.t.Errorf("the timer fired %d turns late", late)
		}
	})
}

func TestRunForFiresWhatIsDueAtItsEndDespiteEndlessInput(t *testing.T) {
	r := newRig(t)
	var send func()
	send = r.reader(func() { send() })
	send()
	r.CallLater(5*time.Millisecond, r.log.Func("due"))
	r.span(5*time.Millisecond, "due")
}

func TestReadyWorkSucceedsUnderATimeoutOfZeroWhateverIsLeftOfTheBudget(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		items := loopsync.NewChan[int](3 * waitBudget)
		for items.TrySend(1) == nil {
		}
		turns := task.Loop().Stats().Turns
		for items.Len() > 0 {
			testutil.Check(t, task.Timeout(0, func() error { return testutil.Second(items.Recv(task)) }))
		}
		testutil.Equal(t, task.Loop().Stats().Turns-turns, 2) // it still yields
	})
}

func TestTimeoutEndsATaskWhoseWorkIsAlwaysReady(t *testing.T) {
	inTask(t, func(task *loop.Task, _ *loop.Loop) {
		waits := 0
		testutil.Equal(t, task.Timeout(0, func() (err error) {
			for ; err == nil && waits <= 2*waitBudget; waits++ {
				err = task.Checkpoint()
			}
			return err
		}), loop.ErrElapsed)
	})
}
