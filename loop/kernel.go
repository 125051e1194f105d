package loop

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/poller"
)

// Where the loop sleeps, which says how to wake it.
const (
	awake int32 = iota
	onChannel
	onPoller
)

// The kernel is the environment of every loop outside a simulation. It sleeps in
// real time, and runs helper jobs on goroutines.
type kernel struct {
	loop   *Loop
	asleep atomic.Int32
	wakeCh chan struct{}

	jobs         sync.WaitGroup
	closeTimer   *time.Timer
	closeExpired atomic.Bool
}

func newKernel(l *Loop) *kernel { return &kernel{loop: l, wakeCh: make(chan struct{}, 1)} }

func (*kernel) Attach(env.Loop)      {}
func (*kernel) Clock() env.Clock     { return nil }
func (*kernel) Rand() *rand.Rand     { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }
func (*kernel) WorkAdded()           {}
func (*kernel) StopRequested()       {}
func (*kernel) UnhandledPanic(error) {}
func (*kernel) Down() bool           { return false }
func (k *kernel) Dispatch()          { k.loop.watcher.dispatch() }

func (k *kernel) SkipsIdleTime() bool { return k.loop.clock.fake != nil }

func (k *kernel) Wait(d time.Duration) (quiet bool) {
	switch l := k.loop; {
	case d == 0 || l.inbox.wasWoken():
		return l.watcher.poll()
	case d == poller.Forever && !l.watcher.active():
		return k.sleepOnChannel(nil)
	default:
		return k.sleepOnPoller(d)
	}
}

// Both sleeps set asleep before they check the inbox for the last time, so no
// wake-up is missed. One that was meant for an earlier sleep is ignored.

// sleepOnChannel reports whether timeout, which may be nil, came before a wake-up.
func (k *kernel) sleepOnChannel(timeout <-chan time.Time) (timedOut bool) {
	k.loop.watchdog.rest()
	defer k.asleep.Store(awake)
	for k.asleep.Store(onChannel); !k.loop.inbox.wasWoken(); k.asleep.Store(onChannel) {
		select {
		case <-k.wakeCh:
		case <-timeout:
			return true
		}
	}
	return false
}

func (k *kernel) sleepOnPoller(d time.Duration) (quiet bool) {
	l := k.loop
	if !l.watcher.prepareToWait() {
		return false
	}
	l.watchdog.rest()
	defer k.asleep.Store(awake)
	var start time.Duration
	if d != poller.Forever {
		start = realtime.Now()
	}
	for left := d; left > 0; {
		k.asleep.Store(onPoller)
		if l.inbox.wasWoken() || !l.watcher.wait(left) {
			return false
		}
		if d != poller.Forever {
			left = d - (realtime.Now() - start)
		}
	}
	return true
}

func (k *kernel) Wake() {
	switch k.asleep.Swap(awake) {
	case onChannel:
		select {
		case k.wakeCh <- struct{}{}:
		default:
		}
	case onPoller:
		k.loop.watcher.interrupt()
	}
}

func (k *kernel) StartJob(run, deliver func()) {
	k.jobs.Go(func() {
		defer deliver()
		run()
	})
}

func (*kernel) DropJobs() bool { return false }

func (k *kernel) BeginClose(timeout time.Duration) {
	k.closeTimer = time.AfterFunc(timeout, func() {
		k.closeExpired.Store(true)
		k.loop.inbox.wake()
	})
}

func (k *kernel) CloseExpired(int) bool { return k.closeExpired.Load() }

func (k *kernel) EndClose(jobsLeft bool) {
	k.closeTimer.Stop()
	if !jobsLeft {
		k.jobs.Wait() // their goroutines have delivered, and are about to exit
	}
}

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
