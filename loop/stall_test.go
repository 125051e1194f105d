package loop_test

import (
	"context"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestStallHandlerGetsTheCulpritsStackOnce(t *testing.T) {
	for name, c := range snags {
		t.Run(name, func(t *testing.T) {
			const after = 20 * time.Millisecond
			var reports atomic.Int64
			s, blamed := newSnag(), make(chan struct{}, 100)
			defer s.free()
			r := newRig(t, loop.WithStallHandler(after, func(stack []byte) {
				if strings.Contains(string(stack), c.culprit) { // a loaded machine may stall other steps too
					reports.Add(1)
					blamed <- struct{}{}
				}
			}))
			r.goNamed("bystander", doNothing)
			c.start(r, s)
			takesAtLeast(t, after, func() {
				r.background()
				select {
				case <-blamed:
				case <-time.After(hangLimit):
				}
			})
			time.Sleep(3 * after)
			testutil.Equal(t, reports.Load(), 1)
		})
	}
}

func TestStallIsLoggedOnceByDefault(t *testing.T) {
	const after = 20 * time.Millisecond
	loop.SetDefaultStallAfter(t, after)
	for name, c := range snags {
		t.Run(name, func(t *testing.T) {
			log, r, s := captureLog(t), newRig(t), newSnag()
			r.CallSoon(doNothing) // so that the stalled step is not the one that was noted
			c.start(r, s)
			r.background()
			eventually(t, func() bool { return log.count(c.culprit) > 0 })
			time.Sleep(3 * after)
			testutil.Equal(t, log.count(c.culprit), 1)
			s.free()
			eventually(t, func() bool { return r.Asleep() && !r.WatchdogArmed() })
		})
	}
}

func TestWaitingIsNoStall(t *testing.T) {
	const after = 20 * time.Millisecond
	for _, clock := range []*loop.FakeClock{nil, loop.NewFakeClock(loop.Autojump(), loop.Grace(3*after))} {
		r := newRig(t, loop.WithClock(clock), loop.WithStallHandler(after, func(stack []byte) {
			if strings.Contains(string(stack), ").sleepOn") {
				t.Errorf("a wait was reported as a stall:\n%s", stack)
			}
		}))
		r.AddBusyCheck("idle", func() bool { return false })
		r.task(func(task *loop.Task) error { return task.Sleep(3 * after) })
		r.OnClose(func() error { return nil })
		loop.Offload(r.Loop, func(context.Context) (int, error) {
			time.Sleep(3 * after)
			return 0, nil
		})
		testutil.Check(t, r.Close())
	}
}

func TestStallAmongManyTasksIsReportedByNameWithoutStoppingThem(t *testing.T) {
	blamed := make(chan string, 100)
	r := newRig(t, loop.WithStallHandler(20*time.Millisecond, func(report []byte) { blamed <- string(report) }))
	for range 3000 {
		r.Go(parkForEver)
	}
	r.once()
	awaitBlame := func(want string) {
		for deadline := time.After(hangLimit); ; {
			select {
			case report := <-blamed:
				if strings.Contains(report, want) && strings.Contains(report, "no stack") {
					return
				}
			case <-deadline:
				t.Errorf("no report named %s", want)
				return
			}
		}
	}
	r.goNamed("culprit", func() { awaitBlame(`task "culprit"`) })
	r.CallSoon(func() { awaitBlame("callback " + reflect.TypeFor[rig]().PkgPath() + "." + t.Name()) })
	r.once()
}
