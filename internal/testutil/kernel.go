package testutil

import (
	"runtime"
	"syscall"
)

// Kernel names the system whose sockets the tests meet. Under "make kqueue" it is "freebsd".
const Kernel = runtime.GOOS

// WriteAfterReset returns the error of the first write to a kernel's socket that has been reset.
// The BSDs keep ECONNRESET for the read.
func WriteAfterReset() syscall.Errno {
	if Kernel == "linux" {
		return syscall.ECONNRESET
	}
	return syscall.EPIPE
}
