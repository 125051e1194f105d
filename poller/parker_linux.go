package poller

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// idleAfter is how many parks in a row make a loop count as mostly idle.
const idleAfter = 8

// A parker waits for an epoll instance in the Go runtime's own poller. Blocking
// in epoll_wait would keep the processor from other goroutines for up to 10 ms.
//
// If the runtime watched that instance itself, every event of a busy loop would
// wake an idle thread. So it watches an outer instance, which holds the inner one
// with EPOLLONESHOT. The inner one is armed to park, and disarmed afterwards.
//
// Those are two system calls. A mostly idle loop, which gets its events while it
// is parked, saves both by staying armed until it finds an event without parking.
type parker struct {
	outer  int
	file   *os.File // of outer
	conn   syscall.RawConn
	armed  bool // the one-shot event has yet to be taken
	streak int  // parks since events were last found without one, up to idleAfter
	event  [1]unix.EpollEvent
}

func (p *parker) open() (err error) {
	p.outer, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(p.outer, true) // tells NewFile to hand it to the runtime
	p.file = os.NewFile(uintptr(p.outer), "epoll")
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

// attach adds an instance to the outer one, disarmed.
func (p *parker) attach(epfd int) error {
	return unix.EpollCtl(p.outer, unix.EPOLL_CTL_ADD, epfd, &unix.EpollEvent{Events: unix.EPOLLONESHOT, Fd: innerID})
}

// detach must come before epfd is closed. A child that is being started holds a
// duplicate, which would keep it in the outer instance, where its events would be
// mistaken for those of its replacement.
func (p *parker) detach(epfd int) error {
	p.armed = false
	return os.NewSyscallError(setCall, unix.EpollCtl(p.outer, unix.EPOLL_CTL_DEL, epfd, nil))
}

// parkUntil calls done, and again after each event, until it returns true or wake
// is called. The runtime hears only of new events, so before done returns false
// it must have collected the old ones and called arm.
func (p *parker) parkUntil(done func(uintptr) bool) (woken bool, err error) {
	err = p.conn.Read(done)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return true, nil
	}
	return false, err
}

// arm lets the events of epfd reach the runtime. If epfd is ready, arming is itself an event.
func (p *parker) arm(epfd int) error {
	if p.armed {
		return nil
	}
	err := unix.EpollCtl(p.outer, unix.EPOLL_CTL_MOD, epfd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: innerID})
	p.armed = err == nil
	return os.NewSyscallError(setCall, err)
}

// disarm takes the one-shot event, which is there while the inner instance is ready.
// Modifying the registration instead would leave that event queued, and the
// kernel would then tell the runtime nothing at the next arm.
func (p *parker) disarm() error {
	if !p.armed {
		return nil
	}
	n, err := poll(p.outer, p.event[:])
	if n > 0 && p.event[0].Fd == innerID {
		p.tookEvent()
	}
	return err
}

// tookEvent records that a poll of the outer instance returned the one-shot event.
func (p *parker) tookEvent() { p.armed = false }

// resumed is called after a park.
func (p *parker) resumed() error {
	if p.streak == idleAfter {
		return nil
	}
	p.streak++
	return p.disarm()
}

// foundBusy is called when a wait found events without parking.
func (p *parker) foundBusy() error {
	p.streak = 0
	return p.disarm()
}

// wake makes no system call, and its only error is that the file is closed.
func (p *parker) wake() { _ = p.file.SetReadDeadline(time.Unix(1, 0)) }

// clearWake lets parkUntil park again.
func (p *parker) clearWake() error { return p.file.SetReadDeadline(time.Time{}) }

func (p *parker) close() error { return p.file.Close() }
