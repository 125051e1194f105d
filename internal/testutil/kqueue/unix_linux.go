package kqueue

import "golang.org/x/sys/unix"

// What the poller uses of package unix, and Linux has too.
const (
	EBADF     = unix.EBADF
	EINTR     = unix.EINTR
	ENOENT    = unix.ENOENT
	EPERM     = unix.EPERM
	EPIPE     = unix.EPIPE
	ETIMEDOUT = unix.ETIMEDOUT

	S_IFDIR = unix.S_IFDIR
	S_IFIFO = unix.S_IFIFO
	S_IFMT  = unix.S_IFMT
	S_IFREG = unix.S_IFREG
)

// Stat_t is Linux's own.
type Stat_t = unix.Stat_t

// CloseOnExec is Linux's own, as are the functions that follow.
func CloseOnExec(fd int) { unix.CloseOnExec(fd) }

func Fstat(fd int, stat *Stat_t) error        { return unix.Fstat(fd, stat) }
func NsecToTimespec(nsec int64) unix.Timespec { return unix.NsecToTimespec(nsec) }
func Pipe(fds []int) error                    { return unix.Pipe(fds) }
func SetNonblock(fd int, on bool) error       { return unix.SetNonblock(fd, on) }
