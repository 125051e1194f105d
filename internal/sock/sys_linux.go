package sock

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	acceptInheritsOptions = true
	fifoEOFIsSilent       = false
)

var keepAliveOptions = map[int]int{unix.TCP_KEEPIDLE: 15, unix.TCP_KEEPINTVL: 15, unix.TCP_KEEPCNT: 9}

func newSocket(family, sotype int) (int, error) {
	return unix.Socket(family, sotype|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

func accept(listener int) (int, syscall.Sockaddr, error) {
	return syscall.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
}

func isNoNetwork(err error) bool { return err == unix.ENONET }

// discardErrorQueue drops a bounded number of an IP socket's error reports. Any others cause another event.
func discardErrorQueue(fd int) {
	for range 64 {
		if _, _, err := syscall.Recvfrom(fd, nil, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT); err == unix.EAGAIN {
			return
		}
	}
}

func unreadBytes(fd int) (int, error) {
	n, err := unix.IoctlGetUint32(fd, unix.SIOCINQ)
	return int(n), err
}

// acknowledged reports whether the peer has acknowledged all data. It is called after
// CloseWrite, so one unacknowledged sequence number is only the FIN.
func acknowledged(fd int) bool {
	n, err := unix.IoctlGetUint32(fd, unix.SIOCOUTQ)
	return err != nil || n <= 1
}

// unsentBytes leaves out what TCP has sent and is waiting to have acknowledged,
// since a delayed acknowledgement does not mean that the peer has read anything.
func unsentBytes(fd int, tcp bool) (int, error) {
	request := uint(unix.SIOCOUTQ)
	if tcp {
		request = unix.SIOCOUTQNSD
	}
	n, err := unix.IoctlGetUint32(fd, request)
	return int(n), err
}
