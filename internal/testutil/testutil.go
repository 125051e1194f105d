// Package testutil holds what this project's own tests share.
package testutil

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

// scannedDescriptors is how many numbers OpenDescriptors tries. The kernel hands out the lowest free one.
const scannedDescriptors = 4096

// Main runs a package's tests, and fails them if a goroutine or a descriptor is left.
func Main(m *testing.M, opts ...goleak.Option) {
	time.Sleep(time.Nanosecond) // makes the runtime open its own poller, so that it is counted in before
	before := OpenDescriptors()
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	err := goleak.Find(opts...)
	if after := OpenDescriptors(); err == nil && after != before {
		err = fmt.Errorf("%d descriptors are open, and %d were before the tests", after, before)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "leak:", err)
		os.Exit(1)
	}
}

// OpenDescriptors counts the process's open descriptors.
func OpenDescriptors() (n int) {
	for fd := range uintptr(scannedDescriptors) {
		if _, err := unix.FcntlInt(fd, unix.F_GETFD, 0); err == nil {
			n++
		}
	}
	return n
}

// SocketPair returns two connected, non-blocking sockets that are closed when the test ends.
func SocketPair(tb testing.TB) (a, b int) {
	tb.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	Check(tb, err)
	for _, fd := range fds {
		Check(tb, unix.SetNonblock(fd, true))
		tb.Cleanup(func() { Check(tb, unix.Close(fd)) })
	}
	return fds[0], fds[1]
}

// Scaled returns full, or with -short the cheaper value.
func Scaled[T any](full, short T) T {
	if testing.Short() {
		return short
	}
	return full
}
