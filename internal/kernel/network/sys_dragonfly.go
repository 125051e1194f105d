package network

import (
	"errors"

	"golang.org/x/sys/unix"
)

const (
	fifoEOFIsSilent = false
	reusePortOption = unix.SO_REUSEPORT
)

var keepAliveOptions = map[int]int{unix.TCP_KEEPIDLE: 15, unix.TCP_KEEPINTVL: 15, unix.TCP_KEEPCNT: 9}

func unsentBytes(int, bool) (int, error) { return 0, errors.ErrUnsupported }

// acknowledged has no way to find out here, so a closed connection lingers until its peer closes too.
func acknowledged(int) bool { return false }
