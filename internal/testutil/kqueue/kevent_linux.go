package kqueue

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// The filters and flags, with the values of <sys/event.h>.
const (
	EVFILT_READ  = -1
	EVFILT_WRITE = -2

	EV_ADD    = 0x1
	EV_DELETE = 0x2
)

const (
	// timedOutEvery is how often a wait fails with ETIMEDOUT.
	timedOutEvery = 5
	// maxTimeoutSeconds is the longest timeout that macOS takes.
	maxTimeoutSeconds = 1e8
)

// A Kevent_t is a change or an event.
type Kevent_t struct {
	Ident  uint64
	Filter int16
	Flags  uint16
	_      [52]byte // FreeBSD's has 64 bytes
}

// SetKevent fills in a change.
func SetKevent(k *Kevent_t, fd, filter, flags int) {
	*k = Kevent_t{Ident: uint64(fd), Filter: int16(filter), Flags: uint16(flags)}
}

// queues holds each *queue by its descriptor, until another takes that number.
var queues sync.Map

type queue struct {
	file        fileID
	notes       []note
	polled      []unix.PollFd // reused by each wait
	waits       int
	brokenPipes int // how many have been added
}

// A note is one filter on one descriptor.
type note struct {
	fd     int
	filter int16
	file   fileID
	always bool // it is ready whatever Linux says
}

// A fileID shows when a descriptor has been closed, which deletes its notes.
type fileID struct{ device, inode uint64 }

func identify(fd int) (id fileID, isPipe bool, err error) {
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	return fileID{stat.Dev, stat.Ino}, stat.Mode&unix.S_IFMT == unix.S_IFIFO, err
}

func (id fileID) isOpenAs(fd int) bool {
	now, _, err := identify(fd)
	return err == nil && now == id
}

// Kqueue opens a queue. Its descriptor is a socket, for the sake of an inode of its own.
func Kqueue() (int, error) {
	kq, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		return -1, err
	}
	file, _, err := identify(kq)
	queues.Store(kq, &queue{file: file})
	return kq, err
}

// Kevent applies the changes and then, if there is room for events, waits for some.
// Calls on one queue must not overlap.
func Kevent(kq int, changes, events []Kevent_t, timeout *unix.Timespec) (int, error) {
	found, _ := queues.Load(kq)
	q, _ := found.(*queue)
	if q == nil || !q.file.isOpenAs(kq) {
		return -1, unix.EBADF
	}
	for _, change := range changes {
		if err := q.apply(change); err != nil {
			return -1, err
		}
	}
	switch {
	case len(events) == 0:
		return 0, nil
	case timeout != nil && timeout.Sec > maxTimeoutSeconds:
		return -1, unix.EINVAL
	}
	q.waits++
	if q.waits%timedOutEvery == 0 {
		return -1, unix.ETIMEDOUT
	}
	return q.wait(events, timeout)
}

func (q *queue) apply(change Kevent_t) error {
	fd := int(change.Ident)
	file, isPipe, err := identify(fd)
	existed := false
	q.notes = slices.DeleteFunc(q.notes, func(n note) bool {
		same := n.fd == fd && n.filter == change.Filter
		existed = existed || same && n.file == file
		return same
	})
	switch {
	case err != nil:
		return err
	case change.Flags == EV_DELETE && existed:
		return nil
	case change.Flags == EV_DELETE:
		return unix.ENOENT
	case change.Flags != EV_ADD || change.Filter != EVFILT_READ && change.Filter != EVFILT_WRITE:
		return unix.EINVAL
	case change.Filter == EVFILT_WRITE && isPipe && hasNoReader(fd):
		outcomes := [...]error{unix.EBADF, unix.EPIPE, nil}
		err = outcomes[q.brokenPipes%len(outcomes)]
		q.brokenPipes++
	}
	if err == nil {
		q.notes = append(q.notes, note{fd, change.Filter, file, change.Filter == EVFILT_WRITE && protocolOf(fd) == unixgram})
	}
	return err
}

func hasNoReader(pipe int) bool {
	fds := []unix.PollFd{{Fd: int32(pipe)}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&unix.POLLERR != 0
}

// wait returns no event before its timeout if it finds only a closed descriptor.
func (q *queue) wait(events []Kevent_t, timeout *unix.Timespec) (count int, err error) {
	q.polled = q.polled[:0]
	for _, n := range q.notes {
		mask := int16(unix.POLLIN)
		if n.filter == EVFILT_WRITE {
			mask = unix.POLLOUT
		}
		if n.always {
			timeout = new(unix.Timespec)
		}
		q.polled = append(q.polled, unix.PollFd{Fd: int32(n.fd), Events: mask})
	}
	if timeout == nil || timeout.Nano() > 0 {
		deliver()
	}
	if _, err := unix.Ppoll(q.polled, timeout, nil); err != nil {
		return -1, err
	}
	open := q.notes[:0]
	for i, n := range q.notes {
		if (n.always || q.polled[i].Revents != 0) && count < len(events) {
			if !n.file.isOpenAs(n.fd) {
				continue
			}
			events[count] = Kevent_t{Ident: uint64(n.fd), Filter: n.filter}
			count++
		}
		open = append(open, n)
	}
	q.notes = open
	return count, nil
}
