//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package poller

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/realtime"
)

const setCall = "kevent"

// maxTimeout is a timeout that every kernel accepts; macOS refuses very long ones.
const maxTimeout = 24 * time.Hour

type backend struct {
	kq          int
	watched     []Interest // by descriptor
	found       []Interest // by descriptor; zero outside translate
	brokenPipes []int      // pipes with no reader, which kevent may refuse and which are always writable
	raw         []unix.Kevent_t
	events      []Event

	// Wake-ups go through a pipe, since not every BSD has EVFILT_USER.
	mu   sync.Mutex // keeps wake from writing to a closed pipe
	pipe [2]int
}

func (b *backend) open() error {
	// No child may start between making a descriptor and marking it close-on-exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	b.raw = make([]unix.Kevent_t, initialEvents)
	var err error
	b.kq, err = unix.Kqueue()
	if err != nil {
		return os.NewSyscallError("kqueue", err)
	}
	if err := unix.Pipe(b.pipe[:]); err != nil {
		return errors.Join(os.NewSyscallError("pipe", err), unix.Close(b.kq))
	}
	for _, fd := range []int{b.kq, b.pipe[0], b.pipe[1]} {
		unix.CloseOnExec(fd)
	}
	err = errors.Join(unix.SetNonblock(b.pipe[0], true), unix.SetNonblock(b.pipe[1], true),
		os.NewSyscallError(setCall, b.change(b.pipe[0], unix.EVFILT_READ, unix.EV_ADD)))
	if err != nil {
		return errors.Join(err, b.close())
	}
	return nil
}

// change makes one change with no room for events, so a failure comes back as the call's error.
func (b *backend) change(fd, filter, flags int) error {
	var changes [1]unix.Kevent_t
	unix.SetKevent(&changes[0], fd, filter, flags)
	if _, err := unix.Kevent(b.kq, changes[:], nil, nil); err != unix.EINTR {
		return err
	}
	return nil // an interrupted call has applied its changes
}

func (b *backend) set(fd int, want Interest) error {
	if want != 0 && (fd >= len(b.watched) || b.watched[fd] == 0) {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return err
		}
		if kind := stat.Mode & unix.S_IFMT; kind == unix.S_IFREG || kind == unix.S_IFDIR {
			return unix.EPERM // as epoll does; kqueue would never report the file's end
		}
		b.watched, b.found = growTo(b.watched, fd), growTo(b.found, fd)
	}
	if fd >= len(b.watched) {
		return nil
	}
	old := b.watched[fd]
	if err := b.setFilter(fd, unix.EVFILT_READ, Read, want); err != nil {
		return err
	}
	err := b.setFilter(fd, unix.EVFILT_WRITE, Write, want)
	if err != nil {
		_ = b.setFilter(fd, unix.EVFILT_READ, Read, old) // a failed Set changes nothing; err says why
	}
	return err
}

func (b *backend) setFilter(fd, filter int, direction, want Interest) error {
	switch {
	case (b.watched[fd]^want)&direction == 0:
		return nil
	case want&direction != 0:
		if err := b.change(fd, filter, unix.EV_ADD); direction == Write && isBrokenPipe(fd, err) {
			b.brokenPipes = append(b.brokenPipes, fd)
		} else if err != nil {
			return err
		}
	case direction == Write && slices.Contains(b.brokenPipes, fd):
		b.brokenPipes = slices.DeleteFunc(b.brokenPipes, func(other int) bool { return other == fd })
	default: // closing a descriptor has deleted its events already
		if err := b.change(fd, filter, unix.EV_DELETE); err != nil && err != unix.EBADF && err != unix.ENOENT {
			return err
		}
	}
	b.watched[fd] ^= direction
	return nil
}

// isBrokenPipe reports whether err, from adding a write filter, means that fd is a pipe
// with no reader. FreeBSD says EPIPE. NetBSD says EBADF, as it would for a closed descriptor.
func isBrokenPipe(fd int, err error) bool {
	var stat unix.Stat_t
	return err == unix.EPIPE || err == unix.EBADF && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO
}

func (b *backend) wait(timeout time.Duration) ([]Event, error) {
	if len(b.brokenPipes) > 0 {
		timeout = 0
	}
	deadline := deadlineAfter(timeout)
	if timeout > 0 {
		// The Go runtime cannot wait for a kqueue, so this thread will block. Let others go first.
		runtime.Gosched()
	}
	for {
		left := max(deadline-realtime.Now(), 0)
		spec := unix.NsecToTimespec(int64(min(left, maxTimeout)))
		n, err := unix.Kevent(b.kq, nil, b.raw, &spec)
		switch {
		case err == unix.EINTR || err == unix.ETIMEDOUT: // macOS gives the latter, though no manual says so
		case err != nil:
			return nil, os.NewSyscallError("kevent", err)
		case n == len(b.raw):
			// There may be more. Events are level-triggered, so the next call repeats these.
			b.raw = make([]unix.Kevent_t, 2*n)
		case n > 0 || left == 0:
			b.events = b.translate(b.events[:0], b.raw[:n], timeout > 0)
			return b.events, nil
		}
	}
}

// translate yields one event for each descriptor, where kevent has one for each filter.
func (b *backend) translate(events []Event, raw []unix.Kevent_t, takeWake bool) []Event {
	note := func(fd int, direction Interest) {
		if b.found[fd] == 0 {
			events = append(events, Event{FD: fd})
		}
		b.found[fd] |= direction
	}
	for i := range raw {
		switch fd := int(raw[i].Ident); {
		case fd != b.pipe[0] && raw[i].Filter == unix.EVFILT_READ:
			note(fd, Read)
		case fd != b.pipe[0]:
			note(fd, Write)
		case takeWake:
			var sink [512]byte
			_, _ = unix.Read(fd, sink[:]) // what is left ends the next wait
		}
	}
	for _, fd := range b.brokenPipes {
		note(fd, Write)
	}
	for i, e := range events {
		events[i].Ready, b.found[e.FD] = b.found[e.FD], 0
	}
	return events
}

// relayUntil has nothing to save, as a wait here is one system call.
func (*backend) relayUntil(time.Duration, chan<- struct{}) bool { return false }

func (b *backend) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.kq >= 0 {
		_, _ = unix.Write(b.pipe[1], []byte{0}) // a full pipe holds a wake-up already
	}
}

func (b *backend) close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.kq < 0 {
		return nil
	}
	kq := b.kq
	b.kq = -1
	return errors.Join(unix.Close(kq), unix.Close(b.pipe[0]), unix.Close(b.pipe[1]))
}
