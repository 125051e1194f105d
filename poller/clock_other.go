//go:build linux || darwin || dragonfly || freebsd || openbsd

package poller

import "golang.org/x/sys/unix"

const monotonicClockID = unix.CLOCK_MONOTONIC
