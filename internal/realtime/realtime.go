// Package realtime tells real time even in a testing/synctest bubble, where
// package time tells the bubble's.
package realtime

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The same instant on package time's clock and on the kernel's.
var epoch, kernelEpoch = time.Now(), kernelClock()

// Now returns the real time since the program began.
func Now() time.Duration {
	if now := time.Now(); hasMonotonic(now) {
		return now.Sub(epoch)
	}
	return kernelClock() - kernelEpoch
}

// NowOutsideBubble is Now at half the cost, for a caller that is in no bubble.
func NowOutsideBubble() time.Duration { return time.Since(epoch) }

// At returns the reading of Now at t, which must not be a bubble's time.
func At(t time.Time) time.Duration { return t.Sub(epoch) }

// InBubble reports whether the calling goroutine is in a bubble.
func InBubble() bool { return !hasMonotonic(time.Now()) }

// hasMonotonic is true of every result of time.Now outside a bubble, and of none inside.
func hasMonotonic(t time.Time) bool { return t != t.Round(0) }

// kernelClock makes a system call, which time.Now does not.
func kernelClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(monotonicClockID, &now) // every supported system has this clock
	return time.Duration(now.Nano())
}

// Sleep blocks the calling thread for about d, or until a signal. A bubble's clock stands still meanwhile.
func Sleep(d time.Duration) {
	timeout := unix.NsecToTimeval(int64(d))
	_, _ = unix.Select(0, nil, nil, nil, &timeout) // with no descriptors it can only be interrupted
}

// stopCheck is how long a bubble's AfterFunc may take to notice that it was stopped.
const stopCheck = 2 * time.Millisecond

// AfterFunc calls fn on a goroutine after d of real time, unless stop is called first.
// A bubble's clock stands still meanwhile.
func AfterFunc(d time.Duration, fn func()) (stop func()) {
	if !InBubble() {
		timer := time.AfterFunc(d, fn)
		return func() { timer.Stop() }
	}
	var stopped atomic.Bool
	start := Now()
	go func() {
		for !stopped.Load() {
			left := max(d, 0) - (Now() - start)
			if left <= 0 {
				fn()
				return
			}
			Sleep(min(left, stopCheck))
		}
	}()
	return func() { stopped.Store(true) }
}

// After returns a channel that is closed after d of real time, unless stop is called first.
func After(d time.Duration) (elapsed <-chan struct{}, stop func()) {
	ch := make(chan struct{})
	return ch, AfterFunc(d, func() { close(ch) })
}
