package loop_test

import (
	"errors"
	"math"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

func TestWatchIsLevelTriggeredAndFollowsSet(t *testing.T) {
	r := fakeRig(t)
	fd, peer := testutil.SocketPair(t)
	names := map[poller.Interest]string{poller.Read: "read", poller.Write: "write", poller.Read | poller.Write: "both"}
	w := testutil.Must(r.Watch(fd, poller.Read, func(ready poller.Interest) { r.log.Add("%s", names[ready]) }))
	r.once()
	testutil.Must(unix.Write(peer, []byte{1}))
	r.once("read")
	r.once("read")
	testutil.Check(t, w.Set(0))
	r.once()
	for want, name := range names {
		testutil.Check(t, w.Set(want))
		r.once(name)
	}
	testutil.Check(t, w.Close())
	testutil.Check(t, w.Close())
	testutil.Equal(t, w.Set(poller.Read), loop.ErrClosed)
	r.once()
}

func TestWatchSuspendedEarlierInTheTurnIsNotCalled(t *testing.T) {
	r := fakeRig(t)
	var watches [2]*loop.Watch
	for i := range watches {
		var send func()
		watches[i], send = r.socket(func() {
			r.log.Add("called")
			testutil.Check(t, watches[1-i].Set(0))
		})
		send()
	}
	r.once("called")
}

func TestWatchOnAReusedNumberHearsNothingOfTheOldEvent(t *testing.T) {
	r := fakeRig(t)
	quiet, _ := testutil.SocketPair(t)
	var fds [2]int
	var watches [2]*loop.Watch
	fds[0], fds[1] = testutil.SocketPair(t)
	for i, fd := range fds {
		watches[i] = testutil.Must(r.Watch(fd, poller.Write, func(poller.Interest) {
			r.log.Add("old")
			testutil.Check(t, errors.Join(watches[0].Close(), watches[1].Close(), unix.Dup2(quiet, fds[1-i])))
			testutil.Must(r.Watch(fds[1-i], poller.Write, func(poller.Interest) { r.log.Add("new") }))
		}))
	}
	r.once("old")
	r.once("new")
}

func TestWatchedSocketThatIsDuplicatedAndClosedFallsSilent(t *testing.T) {
	r := newRig(t)
	duplicate, _ := testutil.SocketPair(t)
	fd := testutil.Must(unix.Dup(duplicate))
	w := testutil.Must(r.Watch(fd, poller.Write, func(poller.Interest) { r.log.Add("event") }))
	testutil.Check(t, unix.Close(fd))
	testutil.Check(t, w.Close())
	r.CallLater(10*time.Millisecond, r.log.Func("timer"))
	r.once("timer")
}

func TestWatchRefusesWithAClearError(t *testing.T) {
	r := newRig(t)
	watch := func(fd int) error { return testutil.Second(r.Watch(fd, poller.Read, func(poller.Interest) {})) }
	file := testutil.Must(os.CreateTemp(t.TempDir(), ""))
	defer file.Close()
	fd, _ := testutil.SocketPair(t)
	testutil.Contains(t, watch(int(file.Fd())), "regular file")
	testutil.Contains(t, watch(-1), "not a descriptor")
	testutil.ErrorIs(t, watch(math.MaxInt32), unix.EBADF)
	testutil.Check(t, watch(fd))
	testutil.Contains(t, watch(fd), "watched already")
	testutil.Equal(t, r.Stats().Watches, 1)

	testutil.Check(t, r.Close())
	testutil.Equal(t, watch(fd), loop.ErrClosed)
	testutil.Equal(t, r.Stats().Watches, 0)
	testutil.Check(t, testutil.Second(unix.Write(fd, []byte{1}))) // it stayed the caller's
}
