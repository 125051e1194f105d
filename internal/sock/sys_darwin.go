package sock

import "golang.org/x/sys/unix"

var keepAliveOptions = map[int]int{unix.TCP_KEEPALIVE: 15, unix.TCP_KEEPINTVL: 15, unix.TCP_KEEPCNT: 9}

func acknowledged(fd int) bool {
	n, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE)
	return err != nil || n == 0
}
