package poller

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/realtime"
)

// rearmSlack absorbs the jitter of turning one deadline into a timeout and back.
const rearmSlack = time.Microsecond

// A timerfd ends timed waits. It is finer than epoll's own timeout and free of
// the thread's timer slack. Its deadlines are readings of realtime.Now.
type timerfd struct {
	fd    int
	armed time.Duration // Forever if it is not
}

func (t *timerfd) open() (err error) {
	t.armed = Forever
	t.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	return os.NewSyscallError("timerfd_create", err)
}

// expireBy leaves an earlier setting alone: one needless wake-up is cheaper
// than a system call for each wait.
func (t *timerfd) expireBy(deadline time.Duration) error {
	if deadline == Forever || t.armed-rearmSlack <= deadline {
		return nil
	}
	now := realtime.Now()
	left := min(max(deadline-now, 1), 24*time.Hour) // zero would disarm; a day fits any time_t
	t.armed = now + left
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}
	return os.NewSyscallError("timerfd_settime", unix.TimerfdSettime(t.fd, 0, &spec, nil))
}

func (t *timerfd) expired() { t.armed = Forever }

func (t *timerfd) close() error { return os.NewSyscallError("close", unix.Close(t.fd)) }
