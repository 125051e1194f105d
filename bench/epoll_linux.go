package main

import (
	"io"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An epoll is the least that serves the echo client and the floor.
type epoll struct {
	fd     int
	events [256]unix.EpollEvent
}

func newEpoll() (*epoll, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &epoll{fd: fd}, os.NewSyscallError("epoll_create1", err)
}

// add watches fd for input. Its events carry id.
func (e *epoll) add(fd, id int) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(e.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(id)}))
}

func (e *epoll) wait(milliseconds int) ([]unix.EpollEvent, error) {
	for {
		if n, err := unix.EpollWait(e.fd, e.events[:], milliseconds); err != unix.EINTR {
			return e.events[:max(n, 0)], os.NewSyscallError("epoll_wait", err)
		}
	}
}

// newSocket returns a blocking TCP socket without Nagle's delay. Those it accepts have none either.
func newSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	return fd, os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
}

func sockaddr(addr netip.AddrPort) unix.Sockaddr {
	return &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
}

// transfer is recvfrom or sendto, which cost less than read and write, without telling the Go scheduler.
func transfer(call uintptr, fd int, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// sendAll is for messages so small that the socket always has room.
func sendAll(fd int, p []byte) error {
	n, err := transfer(unix.SYS_SENDTO, fd, p)
	if err == nil && n < len(p) {
		return io.ErrShortWrite
	}
	return err
}
