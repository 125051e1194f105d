package network

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// bounceTimeoutMillis bounds the wait for one datagram, which a packet filter may have dropped.
const bounceTimeoutMillis = 250

// LoopbackIsQueued reports whether AwaitLoopback has anything to wait for on this system.
func LoopbackIsQueued() bool { return loopbackIsQueued }

// AwaitLoopback blocks until what has been sent over loopback has arrived. Each hop after
// the first also covers one reply of the kernel's own, such as an acknowledgement or a reset.
//
// Linux delivers within the call that sends. The BSDs have a queue, so there a datagram is
// sent through it for each hop. If that cannot be done, as with no descriptor to spare, it returns early.
func AwaitLoopback(hops int) {
	if !loopbackIsQueued {
		return
	}
	fd, err := newSocket(unix.AF_INET, unix.SOCK_DGRAM)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	if syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}) != nil {
		return
	}
	self, err := syscall.Getsockname(fd)
	for ; hops > 0 && err == nil; hops-- {
		err = bounce(fd, self)
	}
}

// bounce sends a datagram from fd to itself, and waits for it.
func bounce(fd int, self syscall.Sockaddr) error {
	var datagram [1]byte
	if err := syscall.Sendto(fd, datagram[:], 0, self); err != nil {
		return err
	}
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, bounceTimeoutMillis); err != unix.EINTR {
			_, err = receive(fd, datagram[:])
			return err
		}
	}
}
