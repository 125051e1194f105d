package loopsync_test

import (
	"context"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/poller"
)

// Only one thing is on its way at a time, so nothing else makes up for a wake-up that is lost.
func TestIdleRecvLosesNoWakeUpInAnyOrder(t *testing.T) {
	steps := 10_000
	if testing.Short() {
		steps = 2_000
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGUSR1)
	defer signal.Stop(signals)
	onRealLoops(t, func(t *testing.T, l *loop.Loop) {
		fd, peer := testutil.SocketPair(t)
		values, done := make(chan int), make(chan struct{}, 1)
		ack := func() { done <- struct{}{} }
		post := func(fn func()) { testutil.Check(t, l.Post(fn)) }
		watch := testutil.Must(l.Watch(fd, 0, func(poller.Interest) {
			testutil.Must(unix.Read(fd, make([]byte, 1)))
			ack()
		}))
		sent, got := 0, 0
		receive := func(task *loop.Task) error {
			for {
				v, err := loopsync.Recv(task, values)
				if err != nil {
					return err
				}
				testutil.Equal(t, v, got)
				got++
				ack()
			}
		}
		receiver := l.Go(receive)
		send := func() {
			values <- sent
			sent++
		}
		listening := false
		actions := []func(){
			send, send, send, send,
			func() { post(ack) },
			func() { post(ack) },
			func() {
				post(func() {
					start, d := time.Now(), rand.N(100*time.Microsecond)
					l.CallLater(d, func() {
						if time.Since(start) < d {
							t.Error("a timer fired early")
						}
						ack()
					})
				})
			},
			func() {
				if listening {
					testutil.Must(unix.Write(peer, []byte{1}))
				} else {
					send()
				}
			},
			func() {
				listening = !listening
				var want poller.Interest
				if listening {
					want = poller.Read
				}
				post(func() {
					testutil.Check(t, watch.Set(want))
					ack()
				})
			},
			func() {
				post(func() {
					receiver.Cancel()
					receiver = l.Go(receive)
				})
				send()
			},
			func() {
				post(func() {
					l.Go(func(task *loop.Task) error {
						defer ack()
						return testutil.Second(loopsync.Recv(task, signals))
					})
				})
				testutil.Check(t, unix.Kill(os.Getpid(), unix.SIGUSR1))
			},
			func() {
				l.Stats()
				l.Stop()
				post(ack)
			},
		}
		ctx, cancel := context.WithCancel(t.Context())
		var driver sync.WaitGroup
		driver.Go(func() {
			defer cancel()
			for step := range steps {
				i := rand.N(len(actions))
				actions[i]()
				select {
				case <-done:
				case <-time.After(20 * time.Second):
					t.Errorf("step %d: action %d had no effect", step, i)
					return
				}
			}
		})
		for l.Run(ctx) == nil {
		}
		driver.Wait()
		testutil.Equal(t, got, sent)
		testutil.Check(t, watch.Close())
	})
}
