//go:build linux && !race && !386 && !s390x

package sock

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are raw system calls, which bypass the Go scheduler. That is safe because
// MSG_DONTWAIT keeps them from blocking, even if the owner of a duplicate descriptor
// makes the socket blocking. Unlike read and write, recvfrom and sendto also skip
// the kernel's file layer.

func receive(fd int, p []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

func send(fd int, p []byte) (int, error) { return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL) }

func transfer(call uintptr, fd int, p []byte, flags uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags|unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
