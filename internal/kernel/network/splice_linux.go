package network

import (
	"os"

	"golang.org/x/sys/unix"
)

// NewSplicePipe returns an empty pipe.
func NewSplicePipe() (*SplicePipe, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, SplicePipeSize) // past the user's quota it stays small
	return &SplicePipe{r: fds[0], w: fds[1]}, nil
}

// splice moves bytes between d and a pipe. It bypasses the Go scheduler unless d could have been made blocking.
func (d *descriptor) splice(from, to, size int) (int, error) {
	call := unix.RawSyscall6
	if d.sharing != exclusive {
		d.ensureNonblocking()
		call = unix.Syscall6
	}
	for {
		if n, err := rawResult(call(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(size), unix.SPLICE_F_NONBLOCK)); err != unix.EINTR {
			return n, err
		}
	}
}

func spliceToFile(pipe, file, size int) int {
	n, _ := rawResult(unix.Syscall6(unix.SYS_SPLICE, uintptr(pipe), 0, uintptr(file), 0, uintptr(size), unix.SPLICE_F_NONBLOCK))
	return n
}

func sendfile(to, file, size int) (int, error) {
	for {
		if n, err := unix.Sendfile(to, file, nil, size); err != unix.EINTR {
			return n, err
		}
	}
}
