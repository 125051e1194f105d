package network

import "golang.org/x/sys/unix"

const (
	fifoEOFIsSilent = false
	reusePortOption = unix.SO_REUSEPORT
)

var keepAliveOptions = map[int]int{unix.TCP_KEEPIDLE: 15, unix.TCP_KEEPINTVL: 15, unix.TCP_KEEPCNT: 9}

// fionwrite is FIONWRITE of <sys/filio.h>: _IOR('f', 121, int).
const fionwrite = 0x40046679

func unsentBytes(fd int, _ bool) (int, error) { return unix.IoctlGetInt(fd, fionwrite) }

func acknowledged(fd int) bool {
	n, err := unsentBytes(fd, true)
	return err != nil || n == 0
}
