//go:build !netbsd

package realtime

import "golang.org/x/sys/unix"

const monotonicClockID = unix.CLOCK_MONOTONIC
