package poller_test

import (
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/poller"
)

// longTimeout is a timeout that a passing test never reaches.
const longTimeout = 20 * time.Second

func TestMain(m *testing.M) { testutil.Main(m) }

func open(t *testing.T) *poller.Poller {
	t.Helper()
	p, err := poller.New()
	testutil.Check(t, err)
	t.Cleanup(func() { testutil.Check(t, p.Close()) })
	return p
}

func send(t *testing.T, fd int) {
	t.Helper()
	testutil.Check(t, testutil.Second(unix.Write(fd, []byte{1})))
}

func receive(t *testing.T, fd int) {
	t.Helper()
	testutil.Check(t, testutil.Second(unix.Read(fd, make([]byte, 1))))
}

// wantEvents waits once, and returns for how long.
func wantEvents(t *testing.T, p *poller.Poller, timeout time.Duration, want ...poller.Event) time.Duration {
	t.Helper()
	start := time.Now()
	got, err := p.Wait(timeout)
	took := time.Since(start)
	testutil.Check(t, err)
	if !slices.Equal(got, want) || took >= longTimeout {
		t.Fatalf("Wait(%v) = %v after %v, want %v", timeout, got, took, want)
	}
	return took
}

func wantTimeout(t *testing.T, p *poller.Poller, timeout time.Duration) {
	t.Helper()
	if took := wantEvents(t, p, timeout); took < timeout {
		t.Fatalf("Wait(%v) returned after %v", timeout, took)
	}
}

func TestReadinessIsLevelTriggered(t *testing.T) {
	p := open(t)
	a, b := testutil.SocketPair(t)
	testutil.Check(t, p.Set(a, poller.Read))
	wantEvents(t, p, 0)
	send(t, b)
	for _, timeout := range []time.Duration{longTimeout, 0, -1, poller.Forever} {
		wantEvents(t, p, timeout, poller.Event{FD: a, Ready: poller.Read})
	}
	receive(t, a)
	wantEvents(t, p, 0)
}

func TestSetChoosesTheDirections(t *testing.T) {
	p := open(t)
	a, b := testutil.SocketPair(t)
	send(t, b)
	for _, want := range []poller.Interest{poller.Read, poller.Read | poller.Write, poller.Write, poller.Write, poller.Read} {
		testutil.Check(t, p.Set(a, want))
		wantEvents(t, p, longTimeout, poller.Event{FD: a, Ready: want})
	}
	testutil.Check(t, p.Set(a, 0))
	wantEvents(t, p, 0)
}

func TestHangUpCountsAsReadyUnlessForgotten(t *testing.T) {
	for end, want := range []poller.Interest{poller.Read, poller.Write} {
		for _, hangUpFirst := range []bool{false, true} {
			p := open(t)
			var pipe [2]int
			testutil.Check(t, unix.Pipe(pipe[:]))
			if !hangUpFirst {
				testutil.Check(t, p.Set(pipe[end], want))
			}
			testutil.Check(t, unix.Close(pipe[1-end]))
			testutil.Check(t, p.Set(pipe[end], want))
			wantEvents(t, p, longTimeout, poller.Event{FD: pipe[end], Ready: want})
			testutil.Check(t, p.Set(pipe[end], 0))
			wantTimeout(t, p, time.Millisecond)
			testutil.Check(t, unix.Close(pipe[end]))
		}
	}
}

// The BSDs differ in how they refuse such a pipe, and the kqueue stand-in answers as each in turn.
func TestPipeWithNoReaderIsWritable(t *testing.T) {
	p := open(t)
	for range 3 {
		var pipe [2]int
		testutil.Check(t, unix.Pipe(pipe[:]))
		testutil.Check(t, unix.Close(pipe[0]))
		testutil.Check(t, p.Set(pipe[1], poller.Write))
		wantEvents(t, p, longTimeout, poller.Event{FD: pipe[1], Ready: poller.Write})
		testutil.Check(t, p.Set(pipe[1], 0))
		wantTimeout(t, p, time.Millisecond)
		testutil.Check(t, unix.Close(pipe[1]))
	}
}

func TestClosedDescriptorIsNotTakenForABrokenPipe(t *testing.T) {
	p := open(t)
	a, _ := testutil.SocketPair(t)
	fd := testutil.Must(unix.Dup(a))
	testutil.Check(t, p.Set(fd, poller.Read))
	testutil.Check(t, unix.Close(fd))
	testutil.ErrorIs(t, p.Set(fd, poller.Read|poller.Write), unix.EBADF)
}

func TestMoreReadyDescriptorsThanOneWaitReturnsAreServedInTurn(t *testing.T) {
	p := open(t)
	unseen := map[int]bool{}
	for range 300 {
		a, b := testutil.SocketPair(t)
		for _, fd := range []int{a, b} {
			testutil.Check(t, p.Set(fd, poller.Write))
			unseen[fd] = true
		}
	}
	for range 2 {
		for _, e := range testutil.Must(p.Wait(0)) {
			delete(unseen, e.FD)
		}
	}
	testutil.Equal(t, len(unseen), 0)
}

func TestOneWaitReturnsEveryReadyDescriptorOnce(t *testing.T) {
	for _, count := range []int{511, 512, 513, 1500} {
		t.Run(strconv.Itoa(count), func(t *testing.T) {
			p := open(t)
			var want []poller.Event
			for range count {
				fd, peer := testutil.SocketPair(t)
				send(t, peer)
				testutil.Check(t, p.Set(fd, poller.Read|poller.Write))
				want = append(want, poller.Event{FD: fd, Ready: poller.Read | poller.Write})
			}
			for _, timeout := range []time.Duration{longTimeout, 0} {
				got := testutil.Must(p.Wait(timeout))
				slices.SortFunc(got, func(a, b poller.Event) int { return a.FD - b.FD })
				if !slices.Equal(got, want) {
					t.Errorf("Wait(%v) returned %d events, want one for each of %d descriptors", timeout, len(got), count)
				}
			}
		})
	}
}

func TestShortWaitsAreNeverEarlyAndAlwaysEnd(t *testing.T) {
	p := open(t)
	defer time.AfterFunc(longTimeout, p.Wake).Stop()
	wantTimeout(t, p, 900*time.Microsecond)
	for i, start := 0, time.Now(); time.Since(start) < 500*time.Millisecond; i++ {
		wantTimeout(t, p, time.Duration(i%200)*100) // around the moment of parking
	}
}

func TestWaitsAreFinerThanAMillisecond(t *testing.T) {
	p := open(t)
	best := poller.Forever
	for range 200 {
		best = min(best, wantEvents(t, p, 100*time.Microsecond))
	}
	if best >= time.Millisecond {
		t.Errorf("the shortest of 200 waits for 100µs took %v", best)
	}
}

func TestAnEarlierWaitsTimeoutDoesNotEndALaterOne(t *testing.T) {
	p := open(t)
	p.Wake()
	wantEvents(t, p, 5*time.Millisecond)
	p.Wake()
	wantEvents(t, p, longTimeout)
	wantTimeout(t, p, 20*time.Millisecond)
}

func TestNoEventIsMissedOnTheWayToSleep(t *testing.T) {
	p, echo := open(t), open(t)
	a, b := testutil.SocketPair(t)
	testutil.Check(t, p.Set(a, poller.Read))
	testutil.Check(t, echo.Set(b, poller.Read))
	const rounds = 2000
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for range rounds {
			wantEvents(t, echo, longTimeout, poller.Event{FD: b, Ready: poller.Read})
			receive(t, b)
			send(t, b)
		}
	})
	for range rounds {
		send(t, a)
		wantEvents(t, p, longTimeout, poller.Event{FD: a, Ready: poller.Read})
		receive(t, a)
	}
}

func TestWakeEndsOneBlockingWait(t *testing.T) {
	p := open(t)
	p.Wake()
	p.Wake()
	wantEvents(t, p, 0) // does not use it up
	wantEvents(t, p, poller.Forever)
	wantTimeout(t, p, 2*time.Millisecond)
}

func TestWakeFromOtherGoroutines(t *testing.T) {
	p := open(t)
	for i := range 500 {
		var wg sync.WaitGroup
		wg.Go(p.Wake)
		wantEvents(t, p, poller.Forever-time.Duration(i%2))
		wg.Wait()
	}
}

func TestWakeDuringAndAfterClose(t *testing.T) {
	for range 100 {
		p := open(t)
		var wg sync.WaitGroup
		wg.Go(p.Wake)
		testutil.Check(t, p.Close())
		wg.Wait()
		p.Wake()
		testutil.ErrorIs(t, testutil.Second(p.Wait(0)), unix.EBADF)
	}
}

func TestSignalsNeitherShortenNorExtendAWait(t *testing.T) {
	p := open(t)
	defer testutil.SignalStorm(t)()
	wantTimeout(t, p, 30*time.Millisecond)
}

func TestWaitOnALockedThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	wantTimeout(t, open(t), time.Millisecond)
}

func TestDescriptorClosedBeforeItIsForgottenWhileADuplicateLives(t *testing.T) {
	for _, comesBack := range []bool{false, true} {
		p := open(t)
		kept, peer := testutil.SocketPair(t)
		other, otherPeer := testutil.SocketPair(t)
		fd := testutil.Must(unix.Dup(kept))
		testutil.Check(t, p.Set(fd, poller.Read))
		testutil.Check(t, p.Set(other, poller.Read))
		testutil.Check(t, unix.Close(fd))
		testutil.Check(t, p.Set(fd, 0))
		send(t, peer)

		if comesBack {
			testutil.Check(t, unix.Dup2(kept, fd))
			testutil.Check(t, p.Set(fd, poller.Read))
			wantEvents(t, p, longTimeout, poller.Event{FD: fd, Ready: poller.Read})
			testutil.Check(t, p.Set(fd, 0))
			testutil.Check(t, unix.Close(fd))
		}
		wantTimeout(t, p, 5*time.Millisecond)
		send(t, otherPeer)
		wantEvents(t, p, longTimeout, poller.Event{FD: other, Ready: poller.Read})
	}
}

func TestNewDescriptorHearsNothingOfTheOldOneWithItsNumber(t *testing.T) {
	p := open(t)
	old, oldPeer := testutil.SocketPair(t)
	fresh, _ := testutil.SocketPair(t)
	fd := testutil.Must(unix.Dup(old))
	testutil.Check(t, p.Set(fd, poller.Read))
	testutil.Check(t, unix.Dup2(fresh, fd))
	testutil.Check(t, p.Set(fd, 0))
	testutil.Check(t, p.Set(fd, poller.Read))
	send(t, oldPeer)
	wantTimeout(t, p, 5*time.Millisecond)
	testutil.Check(t, unix.Close(fd))
}

func TestSetRefusesWhatCannotBePolled(t *testing.T) {
	p := open(t)
	file := testutil.Must(os.CreateTemp(t.TempDir(), ""))
	defer file.Close()
	testutil.Contains(t, p.Set(int(file.Fd()), poller.Read), "regular file")
	testutil.ErrorIs(t, p.Set(-1, poller.Read), unix.EBADF)
	testutil.ErrorIs(t, p.Set(math.MaxInt32, poller.Read), unix.EBADF)
	testutil.Check(t, p.Set(math.MaxInt32, 0))
	wantEvents(t, p, 0)
}
