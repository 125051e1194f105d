//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package poller

import (
	"fmt"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/realtime"
)

// initialEvents is the first size of the buffer for the kernel's events. The buffer
// doubles whenever the kernel fills it, so the number of descriptors bounds it.
const initialEvents = 128

// Forever is the timeout of a Wait that only an event or a Wake ends.
const Forever time.Duration = math.MaxInt64

// Interest is a set of directions in which a descriptor is, or should be, ready.
type Interest uint8

// The two directions. An error or a hang-up counts as ready in each that was asked for.
const (
	Read Interest = 1 << iota
	Write
)

// An Event says that a descriptor is ready.
type Event struct {
	FD    int
	Ready Interest
}

// A Poller waits for descriptors. Only Wake may be called concurrently with its other methods.
type Poller struct {
	kernel backend
}

// New opens a Poller.
func New() (*Poller, error) {
	p := new(Poller)
	if err := p.kernel.open(); err != nil {
		return nil, err
	}
	return p, nil
}

// Set says in which directions Wait reports fd; zero removes it. Remove a
// descriptor before closing it.
//
// On Linux at most 600 pollers, in all processes together, can watch one open file.
func (p *Poller) Set(fd int, want Interest) error {
	if fd < 0 || fd > math.MaxInt32 {
		return fmt.Errorf("poller: descriptor %d: %w", fd, unix.EBADF)
	}
	switch err := p.kernel.set(fd, want&(Read|Write)); err {
	case nil:
		return nil
	case unix.EPERM:
		return fmt.Errorf("poller: descriptor %d cannot be polled, as it is a regular file or the like: %w", fd, err)
	default:
		return fmt.Errorf("poller: descriptor %d: %w", fd, os.NewSyscallError(setCall, err))
	}
}

// Wait returns every descriptor that is ready, once each, waiting up to timeout for
// one. It returns early only for an event or a Wake: signals neither shorten nor extend it.
// The timeout is real time, also in a testing/synctest bubble. The slice is valid
// until the next Wait.
func (p *Poller) Wait(timeout time.Duration) ([]Event, error) {
	return p.kernel.wait(max(timeout, 0))
}

// Relay is for a caller that would rather sleep on a channel than in Wait, as goroutines wake it more
// often than events do. It starts a goroutine that sends once on ready, unless that is full, when there may
// be an event, when deadline has passed, or after a Wake. A zero deadline never passes.
//
// Call it before each such sleep, with the same channel. It makes no system call unless the deadline has
// moved forward or a Wait has found events. It reports false, and the caller must then use Wait, once for
// each send, on any failure, and always with kqueue. A Wait that may block ends the goroutine by a Wake.
func (p *Poller) Relay(deadline time.Time, ready chan<- struct{}) bool {
	if deadline.IsZero() {
		return p.kernel.relayUntil(Forever, ready)
	}
	return p.kernel.relayUntil(realtime.At(deadline), ready)
}

// Wake ends the Wait in progress, or else the next one that would block. Any
// goroutine may call it, also during or after Close.
func (p *Poller) Wake() { p.kernel.wake() }

// Close releases the Poller's own descriptors.
func (p *Poller) Close() error { return p.kernel.close() }

// deadlineAfter returns the reading of realtime.Now at which timeout ends, or Forever.
func deadlineAfter(timeout time.Duration) time.Duration {
	if timeout == Forever {
		return Forever
	}
	return min(realtime.Now(), Forever-timeout) + timeout
}

// growTo returns table, extended with zero values to hold index fd.
func growTo[T any](table []T, fd int) []T {
	return append(table, make([]T, max(fd+1-len(table), 0))...)
}
