package poller_test

import (
	"net"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/poller"
)

// openMany opens count pollers that all watch fd for reading.
func openMany(t *testing.T, count, fd int) []*poller.Poller {
	t.Helper()
	pollers := make([]*poller.Poller, count)
	for i := range pollers {
		pollers[i] = open(t)
		if err := pollers[i].Set(fd, poller.Read); err != nil {
			t.Fatalf("poller %d: %v", i+1, err)
		}
	}
	return pollers
}

func TestFiveHundredPollersWatchOneListener(t *testing.T) {
	ln := testutil.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer func() { testutil.Check(t, ln.Close()) }()
	file := testutil.Must(ln.File())
	defer file.Close()
	fd := int(file.Fd())
	pollers := openMany(t, 500, fd)

	var wg sync.WaitGroup
	for _, p := range pollers {
		wg.Go(func() { wantEvents(t, p, longTimeout, poller.Event{FD: fd, Ready: poller.Read}) })
	}
	time.Sleep(20 * time.Millisecond) // lets them fall asleep
	defer testutil.Must(net.Dial("tcp", ln.Addr().String())).Close()
	wg.Wait()
}

func TestWidelySharedDescriptorBehavesAsAnyOther(t *testing.T) {
	shared, peer := testutil.SocketPair(t)
	p := openMany(t, 128, shared)[127]
	wantTimeout(t, p, time.Millisecond)
	send(t, peer)
	for _, want := range []poller.Interest{poller.Read, poller.Read | poller.Write, poller.Write, poller.Read} {
		testutil.Check(t, p.Set(shared, want))
		wantEvents(t, p, longTimeout, poller.Event{FD: shared, Ready: want})
		wantEvents(t, p, 0, poller.Event{FD: shared, Ready: want})
	}
	testutil.Check(t, p.Set(shared, 0))
	wantTimeout(t, p, time.Millisecond)

	closedFirst := testutil.Must(unix.Dup(shared))
	testutil.Check(t, p.Set(closedFirst, poller.Read))
	testutil.Check(t, unix.Close(closedFirst))
	testutil.Check(t, p.Set(closedFirst, 0))
	wantTimeout(t, p, time.Millisecond)
}

func TestSharedDescriptorSurvivesTheRemovalOfAClosedOne(t *testing.T) {
	shared, peer := testutil.SocketPair(t)
	pollers := openMany(t, 101, shared)
	kept, _ := testutil.SocketPair(t)
	for _, p := range pollers[99:] {
		fd := testutil.Must(unix.Dup(kept))
		testutil.Check(t, p.Set(fd, poller.Write))
		testutil.Check(t, unix.Close(fd))
		testutil.Check(t, p.Set(fd, 0))
		wantTimeout(t, p, time.Millisecond)
	}
	send(t, peer)
	for _, p := range pollers {
		wantEvents(t, p, longTimeout, poller.Event{FD: shared, Ready: poller.Read})
	}
}
