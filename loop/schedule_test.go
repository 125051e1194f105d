package loop_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestCallEveryAfterALateCall(t *testing.T) {
	for _, c := range []struct {
		missed loop.MissedTickBehavior
		first  time.Duration
		want   string
	}{
		{loop.Burst, 3500 * time.Millisecond, "@3.5s @3.5s @3.5s @4s @5s"},
		{loop.Delay, 3500 * time.Millisecond, "@3.5s @4.5s"},
		{loop.Skip, 3500 * time.Millisecond, "@3.5s @4s @5s"},
		{loop.Skip, 3 * time.Second, "@3s @4s @5s"},
		{loop.Delay, 1005 * time.Millisecond, "@1.005s @2s @3s @4s @5s"},
		{loop.Delay, 1006 * time.Millisecond, "@1.006s @2.006s @3.006s @4.006s"},
	} {
		t.Run(fmt.Sprint(c.missed, c.first), func(t *testing.T) {
			r := fakeRig(t)
			r.CallEvery(time.Second, c.missed, r.stamp(""))
			r.Clock().Advance(c.first)
			r.span(5*time.Second-c.first, strings.Fields(c.want)...)
		})
	}
}

func TestCallEveryIsMovedByResetAndEndedByItsOwnCancel(t *testing.T) {
	r := fakeRig(t)
	var tm *loop.Timer
	tm = r.CallEvery(time.Second, loop.Burst, func() {
		r.stamp("")()
		switch len(r.log) {
		case 2:
			testutil.Equal(t, tm.Reset(1500*time.Millisecond), true)
		case 4:
			testutil.Equal(t, tm.Cancel(), true)
		}
	})
	r.span(time.Minute, "@1s", "@2s", "@3.5s", "@4.5s")
	testutil.Equal(t, tm.Reset(0), false)
	r.span(time.Second, "@1m0s", "@1m1s")
}

func TestCallEveryOutlivesAPanic(t *testing.T) {
	panics := 0
	r := newRig(t, loop.WithClock(loop.NewFakeClock()), loop.WithErrorHandler(func(error) { panics++ }))
	r.CallEvery(time.Second, loop.Burst, func() { panic("boom") })
	r.span(3 * time.Second)
	testutil.Equal(t, panics, 3)
}
