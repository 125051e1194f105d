package sock

import (
	"syscall"

	"golang.org/x/sys/unix"
)

var keepAliveOptions = map[int]int{unix.TCP_KEEPIDLE: 15, unix.TCP_KEEPINTVL: 15, unix.TCP_KEEPCNT: 9}

func newSocket(family, sotype int) (int, error) {
	return unix.Socket(family, sotype|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

// accept sets no TCP options, as the new socket inherits the listener's.
func accept(listener int, _ bool) (int, syscall.Sockaddr, error) {
	return syscall.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
}

// acknowledged reports whether the peer has acknowledged all data. It is called after
// CloseWrite, so one unacknowledged sequence number is only the FIN.
func acknowledged(fd int) bool {
	n, err := unix.IoctlGetUint32(fd, unix.SIOCOUTQ)
	return err != nil || n <= 1
}
