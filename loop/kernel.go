package loop

import (
	"log/slog"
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
	handoffs

	sleepsToPoll int // for foundEventsAwake

	closeTimer   *time.Timer
	closeExpired atomic.Bool
}

// kernelFor returns the environment of a loop that was given none.
func kernelFor(l *Loop, inBubble bool) env.Environment {
	l.gauges.usage = new(usageMeter)
	k := &kernel{loop: l, wakeCh: make(chan struct{}, 1)}
	if !inBubble {
		return k
	}
	bubbled := &kernelInBubble{kernel: k, closeBy: poller.Forever}
	if l.config.Clock != nil {
		return bubbled
	}
	l.busy.jobLevel = notBusy // a job's goroutine is in the bubble, whose clock waits for it
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return &kernelOnBubbleTime{kernelInBubble: bubbled, timer: timer, bubble: l.config.Bubble}
}

// useRealTime tells the kernel that the loop's clock has started, and is neither fake nor a bubble's.
func (k *kernel) useRealTime() {
	l := k.loop
	l.realKernel, l.gauges.usage.outsideBubble, k.epoch = k, true, realtime.At(l.clock.epoch)
}

func (*kernel) WorkAdded()     {}
func (*kernel) StopRequested() {}
func (k *kernel) Dispatch()    { k.loop.watcher.dispatch() }

func (k *kernel) SkipsIdleTime() bool { return k.loop.clock.fake != nil }

func (k *kernel) Wait(d time.Duration) (quiet bool) {
	switch l := k.loop; {
	case d == 0 || l.inbox.wasWoken():
		return l.watcher.poll()
	case d == poller.Forever && !l.watcher.active():
		return k.sleepOnChannel(nil)
	case k.foundEventsAwake():
		return false
	default:
		return k.sleepOnPoller(d)
	}
}

// sleepsPerPoll is how many sleeps follow a poll of foundEventsAwake that found nothing.
const sleepsPerPoll = 32

// foundEventsAwake polls ahead of a sleep, so that a loop which always has input is never
// counted as idle. For one that does sleep the poll is wasted, so it then makes few.
func (k *kernel) foundEventsAwake() bool {
	if k.sleepsToPoll > 0 {
		k.sleepsToPoll--
		return false
	}
	quiet := k.loop.watcher.poll()
	if quiet {
		k.sleepsToPoll = sleepsPerPoll
	}
	return !quiet
}

// beginSleep returns the reading of realtime.Now.
func (k *kernel) beginSleep() (now time.Duration) {
	k.loop.asleep.Store(true)
	return k.loop.gauges.usage.begin(sleeping)
}

func (k *kernel) endSleep() {
	k.asleep.Store(awake)
	k.loop.asleep.Store(false)
	k.loop.gauges.usage.begin(atWork)
}

// Both sleeps set asleep before they check the inbox for the last time, so no
// wake-up is missed. One that was meant for an earlier sleep is ignored.

// sleepOnChannel reports whether timeout, which may be nil, came before a wake-up.
func (k *kernel) sleepOnChannel(timeout <-chan time.Time) (timedOut bool) {
	k.beginSleep()
	defer k.endSleep()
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
	if l.watcher.openPoller() != nil {
		return k.sleepWithoutPoller(d)
	}
	start := k.beginSleep()
	defer k.endSleep()
	left := d
	if k.streak == relayAfter {
		if over := k.sleepRelayed(start, d); over {
			return false
		}
		left = timeLeft(start, d)
		if left <= 0 {
			return l.watcher.poll()
		}
	}
	for ; left > 0; left = timeLeft(start, d) {
		k.asleep.Store(onPoller)
		if l.inbox.wasWoken() {
			k.noteWakeUp()
			return false
		}
		if !l.watcher.wait(left) {
			k.streak = 0
			return false
		}
	}
	k.streak = 0
	return true
}

// timeLeft returns what remains of a sleep of d that began at start.
func timeLeft(start, d time.Duration) time.Duration {
	if d == poller.Forever {
		return d
	}
	return d - (realtime.Now() - start)
}

// sleepWithoutPoller is for a process that is out of descriptors. A loop with no poller watches none.
func (k *kernel) sleepWithoutPoller(d time.Duration) (quiet bool) {
	if !realtime.InBubble() {
		return k.sleepOnChannel(time.After(d))
	}
	k.beginSleep()
	defer k.endSleep()
	for ; d > 0 && !k.loop.inbox.wasWoken(); d -= recheckEvery { // package time would take d as the bubble's
		realtime.Sleep(min(d, recheckEvery))
	}
	return d <= 0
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
	go func() {
		defer deliver()
		run()
	}()
}

func (*kernel) DropJobs() bool { return false }

func (k *kernel) BeginClose(timeout time.Duration) {
	k.closeTimer = time.AfterFunc(timeout, func() {
		k.closeExpired.Store(true)
		k.loop.inbox.wake()
	})
}

func (k *kernel) CloseExpired(int) bool { return k.closeExpired.Load() }

func (k *kernel) EndClose() { k.closeTimer.Stop() }

// A kernelProcess is the env.Process of a loop outside a simulation.
type kernelProcess Loop

func (*kernelProcess) Down() bool             { return false }
func (*kernelProcess) Settle()                {}
func (p *kernelProcess) ReportLeft(err error) { p.closer.addError(err) }

// Admit holds a FakeClock, which goroutines cannot follow.
func (p *kernelProcess) Admit() (release func(), err error) {
	if p.clock.fake == nil {
		return func() {}, nil
	}
	return (*Loop)(p).Hold("loopstd.Run, whose goroutines need looptest.Bubble to run on virtual time"), nil
}

// ReportLatePanic only logs, as Close has already returned an error that names the goroutine.
func (*kernelProcess) ReportLatePanic(err error) {
	slog.Error("loopstd: a goroutine that Close left has panicked", "error", err)
}

// A kernelInBubble is the environment of a loop that is made in a testing/synctest
// bubble. The bubble's clock moves only while all its goroutines are durably
// blocked, which one that waits on the poller is not. The close timeout is a timer
// of package time, so Close also checks a real-time deadline.
type kernelInBubble struct {
	*kernel
	closeBy time.Duration // on realtime's clock; poller.Forever until Close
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
