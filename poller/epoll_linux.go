package poller

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const setCall = "epoll_ctl"

// These take the place of a descriptor in the events of the poller's own files.
const (
	timerID = -1 // the timerfd
	innerID = -2 // the inner epoll instance, in the parker's outer one
)

type backend struct {
	epfd       int            // the inner instance, which holds the caller's descriptors and the timer
	watched    []registration // by descriptor
	generation int32
	timer      timerfd
	parker     parker
	overflow   overflow
	relay      relay

	raw        []unix.EpollEvent
	events     []Event
	waiting    waitState
	waitIsOver func(uintptr) bool // collectOrArm, in the form that the parker calls
}

// A registration's generation comes back in each of its events. That tells them
// apart from the events of an earlier descriptor with the same number.
type registration struct {
	want       Interest
	generation int32
}

func (r registration) event(fd int) *unix.EpollEvent {
	event := unix.EpollEvent{Fd: int32(fd), Pad: r.generation}
	if r.want&Read != 0 {
		event.Events |= unix.EPOLLIN
	}
	if r.want&Write != 0 {
		event.Events |= unix.EPOLLOUT
	}
	return &event
}

func (b *backend) open() (err error) {
	err = b.timer.open()
	if err != nil {
		return err
	}
	err = b.parker.open()
	if err != nil {
		return errors.Join(err, b.timer.close())
	}
	b.epfd, err = b.build()
	if err != nil {
		return errors.Join(err, b.timer.close(), b.parker.close())
	}
	b.overflow = overflow{epfd: b.parker.outer, duplicates: map[int]int{}}
	b.raw = make([]unix.EpollEvent, initialEvents)
	b.waitIsOver = func(uintptr) (over bool) {
		over, b.waiting.err = b.collectOrArm()
		return over
	}
	return nil
}

// build makes an epoll instance that holds the timer and every registration.
func (b *backend) build() (int, error) {
	epfd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("epoll_create1", err)
	}
	// Edge-triggered, so that an expiry needs no read.
	err = unix.EpollCtl(epfd, unix.EPOLL_CTL_ADD, b.timer.fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: timerID})
	if err == nil {
		err = b.parker.attach(epfd)
	}
	for fd, r := range b.watched {
		if err == nil && r.want != 0 && !b.overflow.holds(fd) {
			err = b.add(epfd, fd, r)
			if isClosedError(err) {
				err = nil
			}
		}
	}
	if err != nil {
		return -1, errors.Join(os.NewSyscallError(setCall, err), unix.Close(epfd))
	}
	return epfd, nil
}

// rebuild replaces the epoll instance, to get rid of a descriptor that was closed
// while it was registered. As long as a duplicate is open epoll goes on reporting
// it, and epoll_ctl has no number by which to remove it.
func (b *backend) rebuild() error {
	epfd, err := b.build()
	if err != nil {
		return err
	}
	epfd, b.epfd = b.epfd, epfd
	return errors.Join(b.parker.detach(epfd), os.NewSyscallError("close", unix.Close(epfd)))
}

func (b *backend) set(fd int, want Interest) (err error) {
	var old registration
	if fd < len(b.watched) {
		old = b.watched[fd]
	}
	r := registration{want, old.generation}
	switch {
	case want == old.want:
		return nil
	case old.want == 0:
		b.generation++
		r.generation = b.generation
		err = b.add(b.epfd, fd, r)
	case b.overflow.holds(fd):
		err = b.overflow.set(fd, r)
	case want != 0:
		err = unix.EpollCtl(b.epfd, unix.EPOLL_CTL_MOD, fd, r.event(fd))
	default: // an empty mask would still report hang-ups
		err = unix.EpollCtl(b.epfd, unix.EPOLL_CTL_DEL, fd, nil)
		if isClosedError(err) {
			err = nil
		}
	}
	if err == nil {
		b.watched = growTo(b.watched, fd)
		b.watched[fd] = r
	}
	return err
}

func (b *backend) add(epfd, fd int, r registration) error {
	if fd == epfd || fd == b.timer.fd || fd == b.parker.outer {
		return unix.EBADF // the caller's descriptor is closed, and the poller has its number
	}
	switch err := unix.EpollCtl(epfd, unix.EPOLL_CTL_ADD, fd, r.event(fd)); err {
	case unix.EEXIST: // it was closed while registered, and a duplicate has taken its number
		return unix.EpollCtl(epfd, unix.EPOLL_CTL_MOD, fd, r.event(fd))
	case unix.EINVAL:
		return b.overflow.add(fd, r)
	default:
		return err
	}
}

// isClosedError reports whether err means that the number is free, or now another file's.
func isClosedError(err error) bool {
	return err == unix.EBADF || err == unix.ENOENT || err == unix.EPERM
}

func (b *backend) wake() { b.parker.wake() }

func (b *backend) close() error {
	if b.epfd < 0 {
		return nil
	}
	b.endRelay()
	epfd := b.epfd
	b.epfd = -1
	return errors.Join(b.parker.close(), b.overflow.close(), b.timer.close(), os.NewSyscallError("close", unix.Close(epfd)))
}
