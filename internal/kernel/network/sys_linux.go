package network

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	acceptInheritsOptions = true
	fifoEOFIsSilent       = false
	loopbackIsQueued      = false
	reusePortOption       = unix.SO_REUSEPORT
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

func rawResult(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// queueSize makes an ioctl request that counts bytes. None of those blocks, so it need not tell the Go scheduler.
func queueSize(fd int, request uintptr) (int, error) {
	var size int32
	_, err := rawResult(unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(&size))))
	return int(size), err
}

func unreadBytes(fd int) (int, error) { return queueSize(fd, unix.SIOCINQ) }

func unsentInPipe(fd int) (int, error) { return unreadBytes(fd) }

// acknowledged reports whether the peer has acknowledged all data. It is called after
// CloseWrite, so one unacknowledged sequence number is only the FIN.
func acknowledged(fd int) bool {
	n, err := queueSize(fd, unix.SIOCOUTQ)
	return err != nil || n <= 1
}

// unsentBytes leaves out what TCP has sent and is waiting to have acknowledged,
// since a delayed acknowledgement does not mean that the peer has read anything.
func unsentBytes(fd int, tcp bool) (int, error) {
	if tcp {
		return queueSize(fd, unix.SIOCOUTQNSD)
	}
	return queueSize(fd, unix.SIOCOUTQ)
}

// unacknowledgedBytes adds what is in flight to unsent, once TCP has had to retransmit it. Until then
// the peer may only be delaying its acknowledgement, and a fake clock could jump over that delay.
func unacknowledgedBytes(fd, unsent int) int {
	all := orZero(queueSize(fd, unix.SIOCOUTQ))
	if all > unsent {
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Retransmits > 0 {
			return all
		}
	}
	return unsent
}
