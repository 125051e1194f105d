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
// The runtime watches a second instance, the gate, which lets one event through
// for each park. Otherwise every event of a busy loop would wake an idle thread.
type parker struct {
	gate   int
	file   *os.File
	conn   syscall.RawConn
	arm    func(uintptr) bool // armGate, bound once
	epfd   int
	armed  bool
	armErr error
}

func (p *parker) open() (err error) {
	if p.gate, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(p.gate, true) // tells NewFile to hand it to the runtime
	p.file, p.arm = os.NewFile(uintptr(p.gate), "epoll"), p.armGate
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
	return unix.EpollCtl(p.gate, unix.EPOLL_CTL_ADD, epfd, &unix.EpollEvent{Events: unix.EPOLLONESHOT})
}

// park returns when epfd may have events, or for a wake.
func (p *parker) park(epfd int) (woken bool, err error) {
	p.epfd, p.armed = epfd, false
	if err = p.conn.Read(p.arm); errors.Is(err, os.ErrDeadlineExceeded) {
		return true, p.file.SetReadDeadline(time.Time{})
	}
	return false, errors.Join(err, os.NewSyscallError(setCall, p.armErr))
}

// armGate is called before the goroutine parks, and again when it is woken.
func (p *parker) armGate(uintptr) (done bool) {
	if p.armed {
		return true
	}
	p.armed = true
	p.armErr = unix.EpollCtl(p.gate, unix.EPOLL_CTL_MOD, p.epfd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
	return p.armErr != nil
}

// wake makes no system call, and its only error is that the file is closed.
func (p *parker) wake() { _ = p.file.SetReadDeadline(time.Unix(1, 0)) }

func (p *parker) close() error { return p.file.Close() }
