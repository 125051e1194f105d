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

func TestMostlyIdlePollerStaysArmedUntilItIsBusy(t *testing.T) {
	p, polls := withFault(t, noFault)
	a, b := testutil.SocketPair(t)
	testutil.Check(t, p.Set(a, Read))
	pollsToSleepAndWake := func() int {
		before := *polls
		testutil.Must(p.Wait(time.Millisecond))
		return *polls - before
	}
	for range idleAfter {
		pollsToSleepAndWake()
	}
	// The runtime may resume a goroutine for nothing, so take the best of a few.
	testutil.Equal(t, min(pollsToSleepAndWake(), pollsToSleepAndWake(), pollsToSleepAndWake()), 2)
	testutil.Equal(t, p.kernel.parker.armed, true)

	testutil.Must(unix.Write(b, []byte{1}))
	testutil.Equal(t, len(testutil.Must(p.Wait(Forever))), 1)
	testutil.Equal(t, testutil.Must(poll(p.kernel.parker.outer, p.kernel.parker.event[:])), 0)
}

func TestSharingBeyondTheKernelsLimitFailsWithTheCause(t *testing.T) {
	fd, _ := testutil.SocketPair(t)
	for range 601 {
		p := testutil.Must(New())
		t.Cleanup(func() { testutil.Check(t, p.Close()) })
		if err := p.Set(fd, Read); err != nil {
			testutil.ErrorIs(t, err, unix.EINVAL)
			testutil.Contains(t, err, "at most 600 pollers")
			return
		}
	}
	t.Skip("this kernel has no such limit")
}

func TestSetRefusesThePollersOwnDescriptors(t *testing.T) {
	p, _ := withFault(t, noFault)
	for _, fd := range []int{p.kernel.epfd, p.kernel.timer.fd, p.kernel.parker.outer} {
		testutil.ErrorIs(t, p.Set(fd, Read), unix.EBADF)
	}
}

func TestRebuildLeavesNoOldInstanceInTheParker(t *testing.T) {
	p := testutil.Must(New())
	defer func() { testutil.Check(t, p.Close()) }()
	b := &p.kernel
	inherited := testutil.Must(unix.Dup(b.epfd))
	defer func() { testutil.Check(t, unix.Close(inherited)) }()

	testutil.Check(t, b.parker.arm(b.epfd))
	testutil.Check(t, b.timer.expireBy(0)) // makes the old instance ready
	testutil.Check(t, b.rebuild())
	time.Sleep(time.Millisecond)
	testutil.Equal(t, testutil.Must(poll(b.parker.outer, b.parker.event[:])), 0)
}
