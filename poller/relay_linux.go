package poller

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A relay is a goroutine that parks in the caller's place. It takes no event, so the caller may
// go on polling. As it stays parked from one sleep to the next, the runtime forgets no event
// in between, and the caller need not poll before each.
type relay struct {
	started   bool
	ended     atomic.Bool
	goroutine sync.WaitGroup
}

func (b *backend) relayUntil(deadline time.Duration, ready chan<- struct{}) bool {
	r := &b.relay
	if b.epfd < 0 || r.ended.Load() || cmp.Or(b.timer.expireBy(deadline), b.parker.arm(b.epfd)) != nil {
		b.endRelay() // the Wait that follows reports what is wrong
		return false
	}
	if !r.started {
		r.started = true
		r.goroutine.Go(func() {
			_, _ = b.parker.parkUntil(isReadable) // likewise
			r.ended.Store(true)
			select {
			case ready <- struct{}{}:
			default:
			}
		})
	}
	return true
}

// isReadable takes an error for an event, which costs only a needless wake-up.
func isReadable(fd uintptr) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n > 0 || err != nil
}

// endRelay returns once the parker is free.
func (b *backend) endRelay() {
	r := &b.relay
	if !r.started {
		return
	}
	if !r.ended.Load() {
		b.parker.wake()
	}
	r.goroutine.Wait()
	r.started = false
	r.ended.Store(false)
}
