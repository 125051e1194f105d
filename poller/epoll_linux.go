package poller

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const setCall = "epoll_ctl"

// timerID takes the place of a descriptor in the events of the timerfd.
const timerID = -1

// epollWait polls without blocking, so it need not tell the Go scheduler. Tests inject faults here.
var epollWait = func(epfd int, events []unix.EpollEvent) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epfd),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	return int(n), errno
}

type backend struct {
	epfd       int
	watched    []registration // by descriptor
	generation int32
	timer      timerfd
	parker     parker
	raw        []unix.EpollEvent
}

// A registration's generation comes back in each of its events. That tells them
// apart from the events of an earlier descriptor with the same number.
type registration struct {
	want       Interest
	generation int32
}

func (b *backend) open() (err error) {
	b.raw = make([]unix.EpollEvent, initialEvents)
	if err = b.timer.open(); err != nil {
		return err
	}
	if err = b.parker.open(); err != nil {
		return errors.Join(err, b.timer.close())
	}
	if b.epfd, err = b.build(); err != nil {
		return errors.Join(err, b.timer.close(), b.parker.close())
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
		if err == nil && r.want != 0 {
			if err = control(epfd, unix.EPOLL_CTL_ADD, fd, r); isClosedError(err) {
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

func (b *backend) set(fd int, want Interest) error {
	var old registration
	if fd < len(b.watched) {
		old = b.watched[fd]
	}
	r, op := registration{want, old.generation}, unix.EPOLL_CTL_MOD
	switch {
	case want == old.want:
		return nil
	case want == 0: // an empty mask would still report hang-ups
		op = unix.EPOLL_CTL_DEL
	case old.want == 0:
		b.generation++
		r.generation, op = b.generation, unix.EPOLL_CTL_ADD
	}
	err := control(b.epfd, op, fd, r)
	if err == unix.EEXIST { // it was closed while registered, and a duplicate has taken its number
		err = control(b.epfd, unix.EPOLL_CTL_MOD, fd, r)
	}
	if err != nil && (want != 0 || !isClosedError(err)) {
		return err
	}
	b.watched = growTo(b.watched, fd)
	b.watched[fd] = r
	return nil
}

func control(epfd, op, fd int, r registration) error {
	event := unix.EpollEvent{Fd: int32(fd), Pad: r.generation}
	if r.want&Read != 0 {
		event.Events |= unix.EPOLLIN
	}
	if r.want&Write != 0 {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(epfd, op, fd, &event)
}

// isClosedError reports whether err means that the number is free, or now another file's.
func isClosedError(err error) bool {
	return err == unix.EBADF || err == unix.ENOENT || err == unix.EPERM
}

func (b *backend) wait(events []Event, timeout time.Duration) ([]Event, error) {
	events, err := b.collect(events)
	if err != nil || len(events) > 0 || timeout == 0 {
		return events, err
	}
	deadline := b.timer.deadline(timeout)
	for {
		if err := b.timer.expireBy(deadline); err != nil {
			return events, err
		}
		woken, err := b.parker.park(b.epfd)
		if err == nil {
			events, err = b.collect(events)
		}
		if err != nil || woken || len(events) > 0 || b.timer.passed(deadline) {
			return events, err
		}
	}
}

// poll is epollWait, retried if interrupted.
func poll(epfd int, events []unix.EpollEvent) (int, error) {
	for {
		switch n, errno := epollWait(epfd, events); errno {
		case 0:
			return n, nil
		case unix.EINTR:
		default:
			return 0, os.NewSyscallError("epoll_pwait", errno)
		}
	}
}

// collect appends what is ready now.
func (b *backend) collect(events []Event) ([]Event, error) {
	n, err := poll(b.epfd, b.raw)
	if err != nil {
		return events, err
	}
	sawStaleFD := false
	for i := range n {
		raw := &b.raw[i]
		if raw.Fd == timerID {
			b.timer.expired()
		} else if r := b.watched[raw.Fd]; r.want != 0 && r.generation == raw.Pad {
			events = append(events, Event{int(raw.Fd), readiness(raw.Events) & r.want})
		} else {
			sawStaleFD = true
		}
	}
	if n == len(b.raw) { // there may be more, and level-triggered events are reported again
		b.raw = make([]unix.EpollEvent, 2*n)
		return b.collect(events[:0])
	}
	if sawStaleFD {
		return events, b.rebuild()
	}
	return events, nil
}

func readiness(mask uint32) (ready Interest) {
	const failed = unix.EPOLLERR | unix.EPOLLHUP
	if mask&(unix.EPOLLIN|failed) != 0 {
		ready |= Read
	}
	if mask&(unix.EPOLLOUT|failed) != 0 {
		ready |= Write
	}
	return ready
}

func (b *backend) wake() { b.parker.wake() }

func (b *backend) close() error {
	if b.epfd < 0 {
		return nil
	}
	epfd := b.epfd
	b.epfd = -1
	return errors.Join(b.parker.close(), b.timer.close(), os.NewSyscallError("close", unix.Close(epfd)))
}
