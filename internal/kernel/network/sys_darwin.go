package network

import "golang.org/x/sys/unix"

// fifoEOFIsSilent says that kqueue gives no event when the last writer of a named FIFO closes it.
const fifoEOFIsSilent = true

const reusePortOption = unix.SO_REUSEPORT

var keepAliveOptions = map[int]int{unix.TCP_KEEPALIVE: 15, unix.TCP_KEEPINTVL: 15, unix.TCP_KEEPCNT: 9}

func unsentBytes(fd int, _ bool) (int, error) {
	return unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE)
}

// unsentInPipe asks fstat, since FIONREAD gives zero for a pipe's write end.
func unsentInPipe(fd int) (int, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return int(stat.Size), err
}

func acknowledged(fd int) bool {
	n, err := unsentBytes(fd, true)
	return err != nil || n == 0
}
