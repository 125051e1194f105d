package poller

import (
	"cmp"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/realtime"
)

// epollWait polls without blocking, so it need not tell the Go scheduler. Tests inject faults here.
var epollWait = func(epfd int, events []unix.EpollEvent) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epfd),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	return int(n), errno
}

// A waitState belongs to the Wait in progress. It is a field of the backend so that a wait allocates nothing.
type waitState struct {
	timeout  time.Duration
	parked   bool
	deadline time.Duration // a reading of realtime.Now; set at the first park
	err      error
}

func (b *backend) wait(timeout time.Duration) ([]Event, error) {
	b.events, b.waiting = b.events[:0], waitState{timeout: timeout}
	var err error
	if timeout == 0 || b.epfd < 0 {
		err = b.collect()
	} else {
		err = b.block()
	}
	if err == nil && len(b.events) > 0 && !b.waiting.parked {
		err = b.parker.foundBusy()
	}
	return b.events, err
}

// block collects events until there is one, the timeout has passed, or wake is called.
func (b *backend) block() error {
	b.endRelay()
	woken, err := b.parker.parkUntil(b.waitIsOver)
	if !woken {
		return cmp.Or(b.waiting.err, err)
	}
	err = b.collect()
	if len(b.events) > 0 && !b.waiting.parked {
		return err // this wait would not have blocked, so the wake-up is left for the next
	}
	return cmp.Or(err, b.parker.clearWake())
}

// collectOrArm collects events. If that does not end the wait, it prepares for a park.
func (b *backend) collectOrArm() (over bool, err error) {
	w, timedOut := &b.waiting, false
	if w.parked {
		if err := b.parker.resumed(); err != nil {
			return true, err
		}
		// The clock is read first, so that a timeout hides no event from before its deadline.
		timedOut = w.deadline != Forever && realtime.Now() >= w.deadline
	}
	if err := b.collect(); err != nil || len(b.events) > 0 || timedOut {
		return true, err
	}
	if !w.parked {
		w.parked, w.deadline = true, deadlineAfter(w.timeout)
	}
	err = cmp.Or(b.timer.expireBy(w.deadline), b.parker.arm(b.epfd))
	return err != nil, err
}

// collect appends all that is ready now to b.events.
func (b *backend) collect() error {
	sawStaleFD, err := b.collectFrom(b.epfd)
	if err == nil && !b.overflow.empty() {
		_, err = b.collectFrom(b.parker.outer)
	}
	if err == nil && sawStaleFD {
		err = b.rebuild()
	}
	return err
}

func (b *backend) collectFrom(epfd int) (sawStaleFD bool, err error) {
	for start := len(b.events); ; b.events = b.events[:start] {
		n, err := poll(epfd, b.raw)
		for _, raw := range b.raw[:n] {
			switch raw.Fd {
			case timerID:
				b.timer.expired()
			case innerID:
				b.parker.tookEvent()
			default:
				if r := b.watched[raw.Fd]; r.want != 0 && r.generation == raw.Pad {
					b.events = append(b.events, Event{int(raw.Fd), readiness(raw.Events) & r.want})
				} else {
					sawStaleFD = true
				}
			}
		}
		if n < len(b.raw) {
			return sawStaleFD, err
		}
		// There may be more. Events are level-triggered, so the next poll repeats these.
		b.raw = make([]unix.EpollEvent, 2*n)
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
