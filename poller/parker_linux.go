package poller

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A parker waits for an epoll instance in the Go runtime's own poller. Blocking
// in epoll_wait would keep the processor from other goroutines for up to 10 ms.
//
// The runtime watches a second, outer instance, in which the first is armed
// for one event at each park. Otherwise every event of a busy loop would wake an idle thread.
type parker struct {
	outer int
	file  *os.File
	conn  syscall.RawConn
	try   func(uintptr) bool // tryPark, bound once
	epfd  int
	armed bool // the one-shot event has yet to be taken
	event [1]unix.EpollEvent
	err   error
}

func (p *parker) open() (err error) {
	if p.outer, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(p.outer, true) // tells NewFile to hand it to the runtime
	p.file, p.try = os.NewFile(uintptr(p.outer), "epoll"), p.tryPark
	if err == nil {
		err = p.file.SetReadDeadline(time.Time{}) // fails unless the runtime took it
	}
	if err == nil {
		p.conn, err = p.file.SyscallConn()
	}
	if err != nil {
		return errors.Join(err, p.close())
	}
	return nil
}

func (p *parker) attach(epfd int) error {
	p.armed = false
	return unix.EpollCtl(p.outer, unix.EPOLL_CTL_ADD, epfd, &unix.EpollEvent{Events: unix.EPOLLONESHOT})
}

// detach must come before epfd is closed. A child that is being started holds a
// duplicate, which would keep it in the outer instance, where its events would be
// mistaken for those of its replacement.
func (p *parker) detach(epfd int) error {
	return os.NewSyscallError(setCall, unix.EpollCtl(p.outer, unix.EPOLL_CTL_DEL, epfd, nil))
}

// park returns when epfd may have events, or for a wake.
func (p *parker) park(epfd int) (woken bool, err error) {
	p.epfd = epfd
	if err = p.conn.Read(p.try); errors.Is(err, os.ErrDeadlineExceeded) {
		return true, p.file.SetReadDeadline(time.Time{})
	}
	return false, errors.Join(err, p.err)
}

// tryPark is called before the goroutine parks, and again whenever it is woken.
//
// The runtime hears only of changes. Arming makes one if epfd is ready, but not
// while the last event is still queued. Taking that event also disarms epfd.
func (p *parker) tryPark(uintptr) (done bool) {
	if !p.armed {
		err := unix.EpollCtl(p.outer, unix.EPOLL_CTL_MOD, p.epfd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
		p.armed, p.err = err == nil, os.NewSyscallError(setCall, err)
		return err != nil
	}
	n, err := poll(p.outer, p.event[:])
	p.armed, p.err = n == 0, err
	return n > 0 || err != nil
}

// wake makes no system call, and its only error is that the file is closed.
func (p *parker) wake() { _ = p.file.SetReadDeadline(time.Unix(1, 0)) }

func (p *parker) close() error { return p.file.Close() }
