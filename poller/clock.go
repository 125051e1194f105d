//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package poller

import (
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
)

// deadlineAfter returns the reading of realtime.Now at which timeout ends, or Forever.
func deadlineAfter(timeout time.Duration) time.Duration {
	if timeout == Forever {
		return Forever
	}
	return min(realtime.Now(), Forever-timeout) + timeout
}
