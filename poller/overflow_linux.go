package poller

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Linux limits the chains of nested epoll instances that lead to one open file, over
// all processes: 100 chains of three instances, and 500 of two (path_limits in
// fs/eventpoll.c). A descriptor in the inner instance is at the end of three, the
// runtime's included.
//
// The overflow holds the descriptors that the inner instance refuses for that reason,
// such as a listener that many loops share. They go straight into the parker's outer
// instance, where their events can wake an idle thread even while the loop is busy.
//
// That instance cannot be rebuilt, so the overflow registers duplicates. It can
// remove those even if the caller has closed the original.
type overflow struct {
	epfd       int
	duplicates map[int]int // by descriptor
}

func (o *overflow) empty() bool { return len(o.duplicates) == 0 }

func (o *overflow) holds(fd int) bool {
	_, ok := o.duplicates[fd]
	return ok
}

func (o *overflow) add(fd int, r registration) error {
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.EpollCtl(o.epfd, unix.EPOLL_CTL_ADD, dup, r.event(fd)); err != nil {
		if err == unix.EINVAL {
			err = fmt.Errorf("%w: Linux lets at most 600 pollers watch one open file", err)
		}
		return errors.Join(err, unix.Close(dup))
	}
	o.duplicates[fd] = dup
	return nil
}

// set changes or removes a descriptor that the overflow holds.
func (o *overflow) set(fd int, r registration) error {
	dup := o.duplicates[fd]
	if r.want != 0 {
		return unix.EpollCtl(o.epfd, unix.EPOLL_CTL_MOD, dup, r.event(fd))
	}
	delete(o.duplicates, fd)
	return errors.Join(unix.EpollCtl(o.epfd, unix.EPOLL_CTL_DEL, dup, nil), unix.Close(dup))
}

func (o *overflow) close() (err error) {
	for _, dup := range o.duplicates {
		err = errors.Join(err, os.NewSyscallError("close", unix.Close(dup)))
	}
	clear(o.duplicates)
	return err
}
