//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package poller

import (
	"time"

	"golang.org/x/sys/unix"
)

// The same instant on package time's clock and on the kernel's.
var epoch, kernelEpoch = time.Now(), kernelClock()

// monotonic returns the real time since the program began, even in a testing/synctest bubble.
func monotonic() time.Duration {
	// Only in a bubble does a Time lack the monotonic reading that Round(0) strips.
	if now := time.Now(); now != now.Round(0) { //nolint:staticcheck // Equal ignores that reading
		return now.Sub(epoch)
	}
	return kernelClock() - kernelEpoch
}

// kernelClock makes a system call, which time.Now does not.
func kernelClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(monotonicClockID, &now) // every supported system has this clock
	return time.Duration(now.Nano())
}

// deadlineAfter returns the reading of monotonic at which timeout ends, or Forever.
func deadlineAfter(timeout time.Duration) time.Duration {
	if timeout == Forever {
		return Forever
	}
	return min(monotonic(), Forever-timeout) + timeout
}
