//go:build !linux && !darwin && !freebsd

package network

import "errors"

const fifoEOFIsSilent = false

// These systems keep their own keep-alive intervals.
var keepAliveOptions map[int]int

// acknowledged has no way to find out here, so a closed connection lingers until its peer closes too.
func acknowledged(int) bool { return false }

func unsentBytes(int, bool) (int, error) { return 0, errors.ErrUnsupported }
