//go:build linux && !race && !386 && !s390x

package network

import (
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are raw system calls, which bypass the Go scheduler. An ordinary call also wakes the
// runtime's monitor thread if the process has been idle, and a server is idle between most events.
//
// A raw call must not block. MSG_DONTWAIT makes sure of that, even if the owner of a duplicate
// descriptor makes the socket blocking. Unlike read and write, recvfrom and sendto also skip
// the kernel's file layer.

const transfersFollowMode = false

func receive(fd int, p []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

func send(fd int, p []byte) (int, error) { return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL) }

func transfer(call uintptr, fd int, p []byte, flags uintptr) (int, error) {
	return rawResult(unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags|unix.MSG_DONTWAIT, 0, 0))
}

func receiveFromIP(fd int, p []byte) (int, netip.AddrPort, error) {
	var from rawIPSockaddr
	size := uint32(unix.SizeofSockaddrInet6)
	n, err := rawResult(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(&from)), uintptr(unsafe.Pointer(&size))))
	return n, from.addrPort(), err
}

func sendToIP(fd int, p []byte, to netip.AddrPort, ipv6 bool) error {
	var name rawIPSockaddr
	size, err := name.set(to, ipv6)
	if err == nil {
		_, err = rawResult(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)),
			unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(&name)), size))
	}
	return err
}

// acceptIP has no flag to keep it from blocking, so the listener must not have been adopted.
func acceptIP(listener int) (int, netip.AddrPort, error) {
	var peer rawIPSockaddr
	size := uint32(unix.SizeofSockaddrInet6)
	fd, err := rawResult(unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), uintptr(unsafe.Pointer(&peer)), uintptr(unsafe.Pointer(&size)),
		unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0))
	return fd, peer.addrPort(), err
}

// mayBeReadable reports false if fd certainly has no input.
func mayBeReadable(fd int) bool {
	request, noWait := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.Timespec{}
	n, err := rawResult(unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&request)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0))
	return n > 0 || err != nil
}

func shutdownWrite(fd int) error {
	_, err := rawResult(unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), unix.SHUT_WR, 0))
	return err
}

// closeIP blocks only under a positive SO_LINGER, and the signal that stops goroutines for a collection ends that wait.
func closeIP(fd int) error {
	_, err := rawResult(unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0))
	return err
}
