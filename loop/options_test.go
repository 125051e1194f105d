package loop_test

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestBadArgumentPanicsAndNamesTheCall(t *testing.T) {
	r := fakeRig(t)
	for message, call := range map[string]func(){
		"WithResolution: -1ns":           func() { loop.WithResolution(-1) },
		"WithStallHandler: 0s":           func() { loop.WithStallHandler(0, nil) },
		"WithPostLimit: 0":               func() { loop.WithPostLimit(0) },
		"WithHelperLimits: 0":            func() { loop.WithHelperLimits(0, 1) },
		"WithHelperLimits: -1":           func() { loop.WithHelperLimits(1, -1) },
		"Advance: -1ns":                  func() { r.Clock().Advance(-1) },
		"CallEvery: the period":          func() { r.CallEvery(0, loop.Burst, doNothing) },
		"unknown MissedTickBehavior(17)": func() { r.CallEvery(1, 17, doNothing) },
		"CallEvery: nil":                 func() { r.CallEvery(1, loop.Burst, nil) },
		"CallSoon: nil":                  func() { r.CallSoon(nil) },
		"CallLater: nil":                 func() { r.CallLater(0, nil) },
		"CallAt: nil":                    func() { r.CallAt(r.Now(), nil) },
		"Post: nil":                      func() { r.post(nil) },
		"Notice: nil":                    func() { r.Notice(nil) },
		"RunTask: nil":                   func() { r.task(nil) },
		"Offload: nil":                   func() { loop.Offload[int](r.Loop, nil) },
		"busy check: nil":                func() { r.AddBusyCheck("", nil) },
		"Watch: nil":                     func() { testutil.Must(r.Watch(0, 0, nil)) },
	} {
		testutil.Panics(t, message, call)
	}
	r.once()
}
