package kqueue

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// loopbackDelay is the longest that a step waits in the queue.
const loopbackDelay = 2 * time.Millisecond

// loopback is the queue of steps that a BSD would have yet to take. As on a machine with
// one core, they are taken when a caller sleeps, or else after loopbackDelay.
var loopback struct {
	sync.Mutex
	steps []func(fd int)
	timer *time.Timer

	// Each step's socket is in transit through this pair. That keeps it open after
	// its owner has closed it, with no descriptor that a test could count.
	parking [2]int
}

// The timer is made here so that it belongs to no synctest bubble.
func init() {
	var err error
	loopback.parking, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		panic(err)
	}
	loopback.timer = time.AfterFunc(loopbackDelay, deliver)
}

// later has step called with a duplicate of fd, after the steps that are queued already.
func later(fd int, step func(fd int)) {
	loopback.Lock()
	defer loopback.Unlock()
	if unix.Sendmsg(loopback.parking[0], []byte{0}, unix.UnixRights(fd), nil, 0) != nil { // the queue is full
		deliverLocked()
		step(fd)
		return
	}
	if len(loopback.steps) == 0 {
		loopback.timer.Reset(loopbackDelay)
	}
	loopback.steps = append(loopback.steps, step)
}

// deliver takes all the steps that are queued.
func deliver() {
	loopback.Lock()
	defer loopback.Unlock()
	deliverLocked()
}

func deliverLocked() {
	for _, step := range loopback.steps {
		for _, fd := range unpark() {
			step(fd)
			_ = unix.Close(fd)
		}
	}
	loopback.steps = nil
}

// unpark returns the oldest parked socket, or none if descriptors have run out.
func unpark() (fds []int) {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, _ := unix.Recvmsg(loopback.parking[1], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return fds
}

// Poll delivers what is queued, since its caller sleeps.
func Poll(fds []unix.PollFd, timeout int) (int, error) {
	deliver()
	return unix.Poll(fds, timeout)
}
