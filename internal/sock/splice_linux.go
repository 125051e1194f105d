package sock

import (
	"os"

	"golang.org/x/sys/unix"
)

// NewSplicePipe returns an empty pipe.
func NewSplicePipe() (*SplicePipe, error) {
	// The ends are blocking, which keeps them out of Go's poller. Each splice asks not to wait.
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, SplicePipeSize) // past the user's quota it stays small
	r, w := os.NewFile(uintptr(fds[0]), "splice"), os.NewFile(uintptr(fds[1]), "splice")
	return &SplicePipe{r: r, w: w, rfd: fds[0], wfd: fds[1]}, nil
}

func splice(from, to, size int) (int, error) {
	for {
		if n, err := unix.Splice(from, nil, to, nil, size, unix.SPLICE_F_NONBLOCK); err != unix.EINTR {
			return int(n), err
		}
	}
}

func sendfile(to, file, size int) (int, error) {
	for {
		if n, err := unix.Sendfile(to, file, nil, size); err != unix.EINTR {
			return n, err
		}
	}
}
