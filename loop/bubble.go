package loop

import (
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/poller"
)

// A kernelInBubble is the environment of a loop that is made in a testing/synctest
// bubble. The bubble's clock moves only while all its goroutines are durably
// blocked, which one that waits on the poller is not. So the close timeout, which
// is a timer of package time, needs a twin in real time.
type kernelInBubble struct {
	*kernel
	closeBy time.Duration // on realtime's clock; poller.Forever until Close
}

func newKernelInBubble(l *Loop) *kernelInBubble {
	return &kernelInBubble{kernel: newKernel(l), closeBy: poller.Forever}
}

// Wait takes d as real time, as a FakeClock needs for its grace.
func (k *kernelInBubble) Wait(d time.Duration) (quiet bool) {
	if k.closeBy != poller.Forever && k.loop.watcher.active() {
		d = min(d, max(k.closeBy-realtime.Now(), 0))
	}
	return k.kernel.Wait(d)
}

func (k *kernelInBubble) BeginClose(timeout time.Duration) {
	k.kernel.BeginClose(timeout)
	now := realtime.Now()
	k.closeBy = now + min(timeout, poller.Forever-now)
}

func (k *kernelInBubble) CloseExpired(turns int) bool {
	return k.kernel.CloseExpired(turns) || realtime.Now() >= k.closeBy
}

// A kernelOnBubbleTime is a kernelInBubble for a loop whose clock is the bubble's.
// It lets that clock move by sleeping on a channel and a timer.
type kernelOnBubbleTime struct {
	*kernelInBubble
	timer *time.Timer
	// The bubble is nil in a user's own synctest.Test. There any descriptor may
	// have a peer outside the bubble, so the clock stands still while one is watched.
	bubble env.Bubble
}

func newKernelOnBubbleTime(l *Loop, bubble env.Bubble) *kernelOnBubbleTime {
	k := &kernelOnBubbleTime{kernelInBubble: newKernelInBubble(l), timer: time.NewTimer(time.Hour), bubble: bubble}
	k.timer.Stop()
	return k
}

func (k *kernelOnBubbleTime) SkipsIdleTime() bool { return k.bubble != nil }

func (k *kernelOnBubbleTime) Dispatch() {
	if k.bubble != nil {
		k.bubble.Checkpoint()
	}
	k.kernel.Dispatch()
}

// Wait takes d as the bubble's time.
func (k *kernelOnBubbleTime) Wait(d time.Duration) (quiet bool) {
	l := k.loop
	switch {
	case d == 0 || l.inbox.wasWoken():
		return l.watcher.poll()
	case !l.watcher.active():
		return k.sleepDurably(d)
	case k.bubble == nil:
		k.kernelInBubble.Wait(poller.Forever)
		return false
	}
	busy, idle := l.askBusy(l.timers.next())
	l.gauges.noteClockHeld(busy != notBusy)
	switch {
	case !idle:
		return false
	case busy != notBusy:
		k.kernelInBubble.Wait(recheckEvery)
		return false
	default:
		return l.watcher.poll() && k.sleepDurably(d)
	}
}

// sleepDurably reports whether d passed without a wake-up.
func (k *kernelOnBubbleTime) sleepDurably(d time.Duration) bool {
	if d != poller.Forever {
		k.timer.Reset(d)
		defer k.timer.Stop()
	}
	return k.sleepOnChannel(k.timer.C)
}
