//go:build !race

package loop_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestCallbackSideAllocations(t *testing.T) {
	for _, r := range []*rig{newRig(t), fakeRig(t, loop.Autojump(), loop.Grace(0))} {
		for i := range 1000 {
			r.CallLater(time.Hour+time.Duration(i), doNothing)
		}
		tm := r.CallLater(time.Hour, doNothing)
		_, send := r.socket(doNothing)
		turn := func() { testutil.Check(t, r.RunOnce()) }
		for _, c := range []struct {
			name  string
			most  float64
			steps []func()
		}{
			{"Reset later", 0, []func(){func() { tm.Reset(time.Hour) }}},
			{"Reset earlier", 0, []func(){func() { tm.Reset(2 * time.Hour) }, func() { tm.Reset(time.Minute) }}},
			{"CallLater and Cancel", 1, []func(){func() { r.CallLater(time.Minute, doNothing).Cancel() }}},
			{"a wait for a timer", 0, []func(){func() { tm.Reset(20 * time.Microsecond) }, turn}},
			{"CallSoon", 0, []func(){func() { r.CallSoon(doNothing) }, turn}},
			{"Post", 0, []func(){func() { r.post(doNothing) }, turn}},
			{"an I/O event", 0, []func(){send, turn}},
		} {
			got := testing.AllocsPerRun(500, func() {
				for _, step := range c.steps {
					step()
				}
			})
			if got > c.most {
				t.Errorf("%s: %v allocations, want at most %v", c.name, got, c.most)
			}
		}
	}
}
