package loop_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestPostKeepsEachSendersOrder(t *testing.T) {
	const senders, each = 4, 5000
	r := newRig(t)
	var next [senders]int
	var wg sync.WaitGroup
	for sender := range senders {
		wg.Go(func() {
			for i := range each {
				r.post(func() {
					if next[sender] == i {
						next[sender]++
					}
				})
			}
		})
	}
	r.later(func() {
		wg.Wait()
		r.post(r.Stop)
	})
	r.untilStop()
	testutil.Equal(t, next, [senders]int{each, each, each, each})
}

func TestPostWakesTheLoopHoweverItSleeps(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) *rig{
		"nothing to wait for": func(t *testing.T) *rig { return newRig(t) },
		"paused clock":        func(t *testing.T) *rig { return fakeRig(t) },
		"timer": func(t *testing.T) *rig {
			r := newRig(t)
			r.CallLater(time.Hour, doNothing)
			return r
		},
		"grace": func(t *testing.T) *rig {
			r := fakeRig(t, loop.Autojump(), loop.Grace(time.Hour))
			r.CallLater(time.Hour, doNothing)
			r.socket(doNothing)
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := prepare(t)
			r.background()
			ran, giveUp := make(chan struct{}, 1), time.After(hangLimit)
			for i := range 2000 {
				r.post(func() { ran <- struct{}{} })
				select {
				case <-ran:
				case <-giveUp:
					t.Fatalf("post %d did not wake the loop", i)
				}
			}
		})
	}
}

func TestFullBacklogRefusesPostsButNotNotices(t *testing.T) {
	r := newRig(t, loop.WithPostLimit(2))
	r.post(r.log.Func("a"))
	r.post(r.log.Func("b"))
	err := r.Post(r.log.Func("refused"))
	testutil.ErrorIs(t, err, loop.ErrBacklog)
	testutil.Contains(t, err, "limit is 2")
	ring := r.Notice(r.log.Func("notice"))
	ring()
	ring()
	r.once("a", "b", "notice")
	ring()
	r.post(r.log.Func("c"))
	r.once("notice", "c")
}

func TestAcceptedPostRunsDuringCloseAtTheLatest(t *testing.T) {
	r := newRig(t)
	ring := r.Notice(r.log.Func("notice"))
	r.post(func() {
		r.log.Add("%v", r.Post(doNothing))
		ring()
	})
	testutil.Check(t, r.Close())
	testutil.Equal(t, r.Post(doNothing), loop.ErrClosed)
	ring()
	r.log.Want(t, "loop: closed", "notice")
}

func TestPostAHelpersResultAndCloseRace(t *testing.T) {
	for range 100 {
		r := newRig(t)
		r.socket(doNothing) // so that the loop sleeps on descriptors, which Close closes
		var accepted atomic.Int64
		var ran int64
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				for ; ; runtime.Gosched() {
					if err := r.Post(func() { ran++ }); err != nil {
						testutil.Equal(t, err, loop.ErrClosed)
						return
					}
					accepted.Add(1)
					r.Stop()
				}
			})
		}
		job := loop.Offload(r.Loop, func(context.Context) (int, error) { return 1, nil })
		r.untilStop()
		testutil.Check(t, r.Close())
		reused, other := testutil.SocketPair(t) // these take the poller's numbers
		wg.Wait()
		testutil.Equal(t, ran, accepted.Load())
		testutil.Equal(t, job.Ready(), true)
		for _, fd := range []int{reused, other} {
			testutil.ErrorIs(t, testutil.Second(unix.Read(fd, make([]byte, 8))), unix.EAGAIN)
		}
	}
}
