package poller

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
)

// withFault opens a Poller whose nth poll fails with fault(n), unless that is zero.
func withFault(t *testing.T, fault func(n int) unix.Errno) (p *Poller, polls *int) {
	p, polls = testutil.Must(New()), new(int)
	kernel := epollWait
	epollWait = func(epfd int, events []unix.EpollEvent) (int, unix.Errno) {
		*polls++
		if errno := fault(*polls); errno != 0 {
			return -1, errno
		}
		return kernel(epfd, events)
	}
	t.Cleanup(func() {
		epollWait = kernel
		testutil.Check(t, p.Close())
	})
	return p, polls
}

func noFault(int) unix.Errno { return 0 }

func TestInterruptedPollsAreRetried(t *testing.T) {
	p, _ := withFault(t, func(n int) unix.Errno { return unix.EINTR * unix.Errno(min(n%3, 1)) })
	start := time.Now()
	testutil.Equal(t, len(testutil.Must(p.Wait(2*time.Millisecond))), 0)
	testutil.Equal(t, time.Since(start) >= 2*time.Millisecond, true)

	a, _ := testutil.SocketPair(t)
	testutil.Check(t, p.Set(a, Write))
	testutil.Equal(t, len(testutil.Must(p.Wait(0))), 1)
}

func TestFailedPollIsReturnedAndThePollerLivesOn(t *testing.T) {
	for failing := 1; failing <= 3; failing++ { // before parking, on the outer instance, and after
		t.Run("", func(t *testing.T) {
			p, _ := withFault(t, func(n int) unix.Errno {
				if n == failing {
					return unix.EINVAL
				}
				return 0
			})
			testutil.ErrorIs(t, testutil.Second(p.Wait(time.Millisecond)), unix.EINVAL)
			testutil.Check(t, testutil.Second(p.Wait(time.Millisecond)))
		})
	}
}

func TestShortWaitDoesNotSpin(t *testing.T) {
	p, polls := withFault(t, noFault)
	testutil.Must(p.Wait(900 * time.Microsecond))
	if *polls > 5 {
		t.Errorf("one wait polled %d times", *polls)
	}
}

func TestOrphanedRegistrationDoesNotSpin(t *testing.T) {
	p, polls := withFault(t, noFault)
	a, _ := testutil.SocketPair(t)
	fd := testutil.Must(unix.Dup(a))
	testutil.Check(t, p.Set(fd, Write))
	testutil.Check(t, unix.Close(fd))
	testutil.Check(t, p.Set(fd, 0))
	testutil.Equal(t, len(testutil.Must(p.Wait(20*time.Millisecond))), 0)
	if *polls > 5 {
		t.Errorf("one wait polled %d times", *polls)
	}
}

func TestParkerIsDisarmedAfterEachPark(t *testing.T) {
	p, _ := withFault(t, noFault)
	testutil.Must(p.Wait(time.Millisecond))
	a, _ := testutil.SocketPair(t)
	testutil.Check(t, p.Set(a, Write))
	n, _ := epollWait(p.kernel.parker.outer, make([]unix.EpollEvent, 1))
	testutil.Equal(t, n, 0)
}

func TestRebuildLeavesNoOldInstanceInTheParker(t *testing.T) {
	p := testutil.Must(New())
	defer func() { testutil.Check(t, p.Close()) }()
	b := &p.kernel
	inherited := testutil.Must(unix.Dup(b.epfd))
	defer func() { testutil.Check(t, unix.Close(inherited)) }()

	b.parker.epfd = b.epfd
	testutil.Equal(t, b.parker.tryPark(0), false) // arms the instance
	testutil.Check(t, b.timer.expireBy(0))        // makes the old instance ready
	testutil.Check(t, b.rebuild())
	time.Sleep(time.Millisecond)
	testutil.Equal(t, testutil.Must(poll(b.parker.outer, b.parker.event[:])), 0)
}
